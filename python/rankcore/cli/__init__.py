"""The `rankcore` command."""

import importlib
import pkgutil
import sys
import warnings
from typing import Annotated

import typer

from rankcore._util.printing import printable
from rankcore._version import __version__

# Each module here, but for the shared options and the private ones, holds the command of its own name.
COMMANDS = [name for _, name, _ in pkgutil.iter_modules(__path__) if name != "options" and not name.startswith("_")]


def _print_version(asked: bool) -> None:
    if asked:
        print("rankcore", __version__)
        raise typer.Exit


def _global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Having a callback also keeps a lone command a subcommand."""


def _app(first_argument: str) -> typer.Typer:
    """Imports only the command that is asked for, since some take long to load."""
    app = typer.Typer(
        help="Compare many models with few evaluations: race them to find the best, or rank them on a small subset.",
        callback=_global_options,
        context_settings={"help_option_names": ["-h", "--help"]},
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in [first_argument] if first_argument in COMMANDS else COMMANDS:
        app.command()(getattr(importlib.import_module(f"{__name__}.{name}"), name))
    return app


def main(arguments: list[str] | None = None) -> int:
    """Run a command. A refusal is one line on standard error."""
    arguments = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    usual_format, warnings.formatwarning = warnings.formatwarning, _warning_line
    try:
        return _app(arguments[0])(arguments, prog_name="rankcore", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _refuse(error.format_message(), status=2)
    except OSError as error:
        return _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, TypeError, ImportError, MemoryError) as error:
        return _refuse(str(error) or "out of memory")
    finally:
        warnings.formatwarning = usual_format


def _warning_line(message: Warning | str, *_: object, **__: object) -> str:
    return f"rankcore: warning: {printable(message)}\n"


def _refuse(message: str, status: int = 1) -> int:
    print("rankcore:", *map(printable, message.split()), file=sys.stderr)
    return status
