"""`aiotb rewrite`."""

from typing import Annotated

import typer

from aiotb.cli import terminal
from aiotb.render.tables import plain
from aiotb.render.wording import counted
from aiotb.rewriting.edits import Edits
from aiotb.rewriting.job import carry_out
from aiotb.storage import store_at
from aiotb.storage.naming import Layout


def rewrite(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE", help="A run, a folder of runs, or several runs to merge."),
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
    """Make a new, valid copy: repaired, merged or edited.

    A folder of runs is copied run by run.
    """
    if from_step is not None and to_step is not None and from_step > to_step:
        raise ValueError(f"--from-step {from_step} is after --to-step {to_step}")
    edits = Edits(_renames(rename or []), drop or [], from_step, to_step)
    stores, target = [store_at(source) for source in sources], store_at(destination)
    done = carry_out(stores, target, layout, edits, merge, terminal.progress)
    of_runs = f" of {done.runs:,} runs" if done.runs > 1 else ""
    summary = f"Wrote {counted(done.points, 'point')}{of_runs} to {target.location}."
    if done.superseded:
        summary += f" Left out {done.superseded:,} that a restart superseded; --merge keeps them."
    terminal.console().print(plain(summary), soft_wrap=True)


def _renames(flags: list[str]) -> dict[str, str]:
    renames: dict[str, str] = {}
    for flag in flags:
        old, _, new = flag.rpartition("=")
        if not (old and new):
            raise ValueError(f"--rename takes OLD=NEW, not {flag!r}")
        if renames.setdefault(old, new) != new:
            raise ValueError(f"{old!r} is renamed twice")
    return renames
