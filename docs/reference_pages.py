"""An MkDocs hook that makes the reference from the docstrings and the commands' help."""

import contextlib
import importlib
import io
import pkgutil

from mkdocs.structure.files import File

import rankcore
from rankcore.cli import COMMANDS, main


def public_modules(package=rankcore):
    if getattr(package, "__all__", ()):
        yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def module_pages():
    """Each name stands once, under the first module that exports it."""
    shown = set()
    for module in public_modules():
        exports = {name: getattr(module, name) for name in module.__all__}
        names = [name for name, value in exports.items() if id(value) not in shown and not isinstance(value, type(io))]
        shown.update(id(exports[name]) for name in names)
        if names:
            entries = "".join(f"\n::: {module.__name__}.{name}\n" for name in sorted(names, key=str.lower))
            yield module.__name__, f"# {module.__name__}\n\n{module.__doc__.splitlines()[0]}\n{entries}"


def command_page():
    sections = ["# Commands\n"]
    for command in COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            main([command, "--help"])
        sections.append(f"## rankcore {command}\n\n```text\n{printed.getvalue()}```\n")
    return "\n".join(sections)


PAGES = {"commands": command_page(), **dict(module_pages())}


def on_config(config):
    config.nav[-1]["Reference"].insert(1, {"All names": [f"reference/{name}.md" for name in PAGES]})


def on_files(files, config):
    for name, content in PAGES.items():
        files.append(File.generated(config, f"reference/{name}.md", content=content))
