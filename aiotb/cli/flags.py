"""The arguments that several commands share, so that each has one word and one meaning."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from aiotb.cli import terminal
from aiotb.queries.charts import View
from aiotb.queries.conditions import meeting, parsed
from aiotb.reading.opened import OpenRun, open_runs
from aiotb.storage import store_at


def _option(flag: str, metavar: str, help: str, **settings: Any) -> Any:
    return typer.Option(*flag.split(), metavar=metavar, help=help, **settings)


Paths = Annotated[
    list[str], typer.Argument(metavar="PATH", help="Runs, folders of runs, or globs.")
]
Patterns = Annotated[
    list[str] | None,
    _option("--key -k", "NAME", "Only this name, or else this group or glob. May be repeated."),
]
Split = Annotated[
    str | None, _option("--split", "NAME", "Only this split of the keys that have it.")
]
Where = Annotated[
    list[str] | None,
    _option(
        "--where",
        "CONDITION",
        "Only the runs that meet it, such as lr=0.1, status!=failed, label=good or 'reward>5'. "
        "May be repeated.",
    ),
]
Rank = Annotated[int | None, _option("--rank", "N", "Only what this rank logged.", min=0)]
Last = Annotated[int, _option("--last", "N", "Average each key's last N points.", min=1)]
Best = Annotated[
    bool,
    typer.Option("--best", help="Take the ranked key's best point, and the others at that step."),
]
At = Annotated[
    str | None,
    _option(
        "--at",
        "PLACE",
        "Take the values at or before a place: 500 on the ranked key's axis, tokens=2e9, or "
        "common, which all runs have reached.",
    ),
]
Over = Annotated[
    list[str] | None,
    _option("--over", "HPARAM", "Average the runs that differ in this alone. May be repeated."),
]
GroupBy = Annotated[
    list[str] | None,
    _option("--group-by", "HPARAM", "Average the runs that share it. May be repeated."),
]
Baseline = Annotated[
    list[str] | None,
    _option(
        "--baseline",
        "CONDITION",
        "Give each group's difference from this one, with a 95% interval. May be repeated.",
    ),
]
Sort = Annotated[str | None, _option("--sort", "NAME", "The key to rank by; by default the first.")]
HigherIsBetter = Annotated[
    bool | None,
    typer.Option(
        "--higher-is-better/--lower-is-better",
        help="Say which way is better, whatever the key's name or definition says.",
    ),
]
Axis = Annotated[str | None, _option("--x", "NAME", "The axis: step, time or a key.")]
Band = Annotated[
    bool, typer.Option("--band", help="Draw the runs' mean and one standard deviation.")
]
Bins = Annotated[int | None, _option("--bins", "N", "Average a band in N equal bins.", min=1)]
Smooth = Annotated[
    float, _option("--smooth", "WEIGHT", "Smooth as TensorBoard does: 0 to below 1.")
]
Log = Annotated[bool, typer.Option("--log", help="Use a logarithmic value axis.")]
XRange = Annotated[
    str, _option("--x-range", "LOW:HIGH", "The part of the axis to draw, such as 1000:.")
]
YRange = Annotated[str, _option("--y-range", "LOW:HIGH", "The range of the values, such as 0:1.")]
Everything = Annotated[bool, typer.Option("--all", help="Leave nothing out to fit the screen.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print everything as JSON.")]


def runs_at(
    paths: list[str], where: Sequence[str] | None = None, rank: int | None = None, raw: bool = False
) -> dict[str, OpenRun]:
    """The runs that meet every `--where`, as `--rank` sees them. It is an error if none does."""
    conditions = parsed(where or ())  # first, so that a slip is told at once
    with terminal.busy("Finding runs"):
        runs = open_runs(paths, raw=raw)
    chosen = meeting(runs, conditions, terminal.survey)
    if not chosen:
        raise ValueError(f"none of the {len(runs)} runs has {' and '.join(where or ())}")
    views = {name: run.of_rank(rank) for name, run in chosen.items()}
    if rank and not any(_has_rank(run, rank) for run in chosen.values()):
        raise ValueError(f"no run has the rank {rank}")
    return views


def as_named(runs: dict[str, OpenRun], paths: list[str]) -> dict[str, OpenRun]:
    """If the one path is a run's own, the experiments that this run has replaced are left out."""
    path = store_at(paths[0]).location if len(paths) == 1 else None
    named = next((run for run in runs.values() if run.path == path), None)
    earlier = {run.path for run in named.replaced.values()} if named else set()
    if left_out := [name for name, run in runs.items() if run.path in earlier]:
        terminal.say(f"{paths[0]} started over, and has replaced {', '.join(left_out)}")
    return {name: run for name, run in runs.items() if name not in left_out}


def _has_rank(run: OpenRun, rank: int) -> bool:
    return any(each.rank == rank for each in run.attempts) or bool(run.of_rank(rank).keys())


def names(options: Sequence[str] | None) -> list[str]:
    """Those of `--over` or `--group-by`, which may be repeated or be a list such as "lr,batch"."""
    return [name.strip() for option in options or () for name in option.split(",")]


def view(
    x: str | None, split: str | None, smooth: float, x_range: str, bins: int | None, has_bands: bool
) -> View:
    if not 0 <= smooth < 1:
        raise ValueError(f"--smooth must be at least 0 and below 1, not {smooth}")
    if bins and not has_bands:
        raise ValueError("--bins is for bands: add --band, --over or --group-by")
    return View(x, split, smooth, range_of("--x-range", x_range), bins=bins or "auto")


def range_of(flag: str, text: str) -> tuple[float, float]:
    try:
        low, high = text.split(":")
        ends = float(low or -math.inf), float(high or math.inf)
    except ValueError:
        ends = math.nan, math.nan
    if not ends[0] < ends[1]:
        raise ValueError(f"{flag} must be a rising LOW:HIGH, or LOW: or :HIGH, not {text!r}")
    return ends
