"""The `aiotb` command."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from aiotb import __version__
from aiotb.cli import terminal
from aiotb.cli.board import board
from aiotb.cli.check import check
from aiotb.cli.compare import compare
from aiotb.cli.export import export
from aiotb.cli.ingest import ingest
from aiotb.cli.label import label
from aiotb.cli.logs import logs
from aiotb.cli.plot import plot
from aiotb.cli.report import report
from aiotb.cli.rewrite import rewrite
from aiotb.cli.run import RUN_SETTINGS, run
from aiotb.cli.show import show
from aiotb.cli.watch import watch
from aiotb.errors import Error
from aiotb.queries.keys import SeveralSplitsError
from aiotb.storage import is_url, urls

__all__ = ["main"]

_FAILED = 2  # 1 is for faults found in the data: damage, or bad lines
_INTERRUPTED, _UNREAD = 130, 141  # as a shell reports SIGINT and SIGPIPE

_app = typer.Typer(
    help="Look at, convert and write TensorBoard runs. Wherever a path goes, so does a URL.",
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_LOOKING = show, logs, compare, board, watch, plot, report, export, check
for _command in (*_LOOKING, label, rewrite, ingest):
    _app.command()(_command)
_app.command(context_settings=RUN_SETTINGS)(run)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"aiotb {__version__}")
        raise typer.Exit


@_app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status. Any failure is told in one line."""
    arguments = sys.argv[1:] if arguments is None else arguments
    command = typer.main.get_command(_app)
    try:
        # Not `command.main`, which answers a closed pipe with the status of damage.
        with terminal.attached(), command.make_context("aiotb", [*arguments] or ["-h"]) as context:
            return command.invoke(context) or 0
    except typer.Exit as end:
        return end.exit_code
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _UNREAD
    except Exception as error:
        message = "; ".join([_explained(error), *getattr(error, "__notes__", ())])
        for url in filter(is_url, arguments):
            message = urls.scrubbed(message, url)
        terminal.say(f"error: {message}")
        return _FAILED


def _explained(error: Exception) -> str:
    match error:
        case object(format_message=usage):  # typer's; their class differs between its versions
            return f"{usage()} (see --help)"
        case OSError(strerror=str(reason), filename=str(path)):
            return f"{path}: {reason}"
        case KeyError(args=[str(message)]):
            return message
        case SeveralSplitsError():
            return f"{error}: choose one with --split"
        case Error() | OSError() | ValueError() | ImportError():
            return str(error)
    return f"{type(error).__name__}: {error}"
