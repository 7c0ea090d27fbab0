"""`aiotb rewrite`."""

from typing import Annotated

import typer

from aiotb.cli import terminal
from aiotb.cli.rewriting.edits import Edits
from aiotb.cli.rewriting.plan import Plan
from aiotb.cli.wording import counted
from aiotb.format.points import HIGHEST_STEP, LOWEST_STEP
from aiotb.storage.naming import Layout


def rewrite(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE", help="Runs or files. Several are merged.")
    ],
    destination: Annotated[
        str, typer.Argument(metavar="DESTINATION", help="A folder that is new or empty.")
    ],
    layout: Annotated[
        Layout | None, typer.Option(help="What gets a directory; by default as in the source.")
    ] = None,
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Rename a name or a group. May be repeated."),
    ] = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Leave out a name, group or glob. May be repeated."),
    ] = None,
    from_step: Annotated[
        int | None, typer.Option(metavar="STEP", help="The first step to keep.")
    ] = None,
    to_step: Annotated[
        int | None, typer.Option(metavar="STEP", help="The last step to keep.")
    ] = None,
    merge: Annotated[
        bool, typer.Option("--merge", help="Interleave a source's files, ignoring restarts.")
    ] = False,
) -> None:
    """Make a new, valid copy: repaired, merged or edited."""
    first = LOWEST_STEP if from_step is None else from_step
    last = HIGHEST_STEP if to_step is None else to_step
    edits = Edits(rename or [], drop or [], first, last)
    plan = Plan(sources, destination, layout, edits, merge)
    with terminal.progress(plan.tasks(), "Copying") as tasks:
        try:
            for task in tasks:
                task()
        except Exception as error:
            error.add_note(f"the copy at {destination} is incomplete")
            raise
    summary = f"Wrote {counted(plan.copy.points, 'point')} to {plan.copy.store.location}."
    if plan.superseded:
        summary += f" Left out {plan.superseded:,} that a restart superseded; --merge keeps them."
    terminal.console().print(terminal.plain(summary), soft_wrap=True)
