"""`aiotb label`."""

from typing import Annotated

import typer

from aiotb.attempts.labels import Change, checked
from aiotb.cli import flags, terminal
from aiotb.format.secrets import masked
from aiotb.queries.labelling import runs_named
from aiotb.render.tables import plain


def label(
    paths: flags.Paths,
    add: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="Add a label. May be repeated.")
    ] = None,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="Remove a label. May be repeated.")
    ] = None,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Set the note. An empty one clears it.")
    ] = None,
) -> None:
    """Mark runs with labels and a note, and print what each has.

    The runs may be of any tool, and may still be running. `--where label=LABEL` then finds them.
    """
    change = checked(Change(add or [], remove or [], note))
    for run in runs_named(paths):
        if add or remove or note is not None:
            run.change_labels(change)
        line = f"{run.path}: {', '.join(run.labels) or 'no labels'}"
        line += f"; note: {masked(run.note)}" if run.note else ""
        terminal.console().print(plain(line), soft_wrap=True)
