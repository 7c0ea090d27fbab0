"""`aiotb check`."""

from dataclasses import asdict
from typing import Annotated

import typer
from rich.text import Text

from aiotb.cli import flags, terminal
from aiotb.queries.checking import Findings, examine
from aiotb.render.tables import plain
from aiotb.render.wording import counted


def check(
    paths: flags.Paths,
    where: flags.Where = None,
    health: Annotated[
        bool, typer.Option("--health", help="Also fail if a run failed, was killed or ends in NaN.")
    ] = False,
    stale: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="SECONDS", help="As --health, and if a running run is silent this long."
        ),
    ] = None,
    as_json: flags.AsJson = False,
) -> int:
    """Find damage, late steps and NaN. Exits with 1 on damage, or on bad health."""
    runs = flags.runs_at(paths, where)
    with terminal.one_by_one(runs, "Checking") as each:
        found = [examine(name, run, health, stale) for name, run in each]
    if as_json:
        terminal.print_json([asdict(findings) | {"ok": findings.ok} for findings in found])
    else:
        with_health = health or stale is not None
        lines = (line for findings in found for line in _lines(findings, with_health))
        terminal.console().print(Text("\n").join(lines), soft_wrap=True)
    return int(not all(findings.ok for findings in found))


def _lines(findings: Findings, with_health: bool) -> list[Text]:
    damage = findings.damage
    verdicts = [counted(findings.files, "event file")]
    verdicts.append(f"damage in {counted(len(damage), 'place')}" if damage else "no damage")
    if with_health:
        verdicts.append("NOT healthy" if findings.problems else "healthy")
    return [
        plain(f"{findings.name}: {', '.join(verdicts)}", "bold"),
        *(plain(f"  {fault}", "red") for fault in [*findings.problems, *damage]),
        *(plain(f"  {note}", "yellow") for note in findings.notes),
    ]
