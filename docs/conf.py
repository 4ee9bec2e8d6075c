"""Sphinx's settings, and the reference's pages, which it makes from the docstrings and the commands' help."""

import contextlib
import importlib
import inspect
import io
import pkgutil
import textwrap
from pathlib import Path

import rankcore
from rankcore.cli import COMMANDS, main

project, release = "rankcore", rankcore.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", "rankcore", False
html_static_path = html_css_files = ["wide.css"]
default_role, myst_heading_anchors = "code", 3
add_module_names, toc_object_entries_show_parents, maximum_signature_line_length = False, "hide", 90
autodoc_typehints, autodoc_member_order = "none", "bysource"
napoleon_use_ivar, napoleon_attr_annotations = True, False

REFERENCE = Path(__file__).parent / "reference"
CONTENTS = {
    "Lessons": "lessons/best_model lessons/reusable_subset lessons/regression_gate "
    "lessons/supernet lessons/from_apricot",
    "Guides": "install race selecting assessing tasks files harnesses pytorch probes architecture_search apricot scale",
    "Reference": "reference glossary methods measurements",
}
# These modules' docstrings hold what the guides leave out.
TOPICS = {
    "Stored formats": {
        "Coresets": "_coreset.file",
        "Exports": "_coreset.export",
        "Loss stores": "store",
        "Probe files": "torch.probe_file",
        "Journals of races": "_race.journal",
        "Journals of searches": "search.journal",
        "Folders of experiments": "experiments.ledger",
    },
    "The methods in detail": {
        "The default selector": "_methods.quadrature",
        "Intervals and calls": "_coreset.estimation",
        "Probabilities": "_coreset.link",
        "Determinantal point processes": "_methods.dpp",
        "Leverage": "_methods.leverage",
        "Proved bounds": "assessment.bounds.sampling",
        "The guided strategy": "search.strategies.guided",
        "The roles of a table's columns": "inputs.roles",
    },
}


def public_modules(package=rankcore):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def heading(text, line="="):
    return f"{text}\n{line * len(text)}\n\n"


def entry(name, value):
    if inspect.isclass(value):
        foreign = {base.__name__ for base in value.__mro__ if not base.__module__.startswith("rankcore")}
        options = f"   :members:\n   :special-members: __call__\n   :inherited-members: {', '.join(sorted(foreign))}\n"
        return f".. autoclass:: {name}\n{options}\n"
    return f".. autofunction:: {name}\n\n" if inspect.isroutine(value) else ""


def module_pages():
    """Each name stands once, under the first module that exports it."""
    shown = set()
    for module in public_modules():
        exports = {name: getattr(module, name) for name in sorted(getattr(module, "__all__", ()), key=str.lower)}
        entries = "".join(entry(name, value) for name, value in exports.items() if id(value) not in shown)
        shown.update(map(id, exports.values()))
        if entries:
            yield module.__name__, f"{heading(module.__name__)}.. automodule:: {module.__name__}\n\n{entries}"


def topic_pages():
    for title, modules in TOPICS.items():
        sections = (
            f"{heading(name, '-')}.. automodule:: rankcore.{path}\n   :no-index:\n\n" for name, path in modules.items()
        )
        yield title.lower().replace(" ", "_"), heading(title) + "".join(sections)


def command_page():
    page = heading("Commands")
    for command in COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            main([command, "--help"])
        page += heading(f"rankcore {command}", "-")
        page += f".. code-block:: text\n\n{textwrap.indent(printed.getvalue(), '   ')}\n"
    return page


def add_contents(app, name, source):
    """Tables of contents are added here, so that the pages also read well as plain Markdown."""
    if name == "index":
        for caption, pages in CONTENTS.items():
            source[0] += "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", *pages.split(), "```"])
    elif name == "reference":
        source[0] += "\n```{toctree}\n:glob:\n:maxdepth: 1\nreference/*\n```"


def setup(app):
    REFERENCE.mkdir(exist_ok=True)
    for old in REFERENCE.glob("*.rst"):
        old.unlink()
    for name, page in [("commands", command_page()), *module_pages(), *topic_pages()]:
        (REFERENCE / f"{name}.rst").write_text(page)
    app.connect("source-read", add_contents)
