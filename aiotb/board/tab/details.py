"""One run at a time: its verdict, its attempts, its stalls, its timers and its console."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from aiotb.board.sweep import Sweep
from aiotb.board.tab.asking import how_many, one_run, ranks_of
from aiotb.board.web import Query, for_json
from aiotb.format.points import Key, is_monitored
from aiotb.format.secrets import masked
from aiotb.queries import grouping, monitored, ranks, verdict
from aiotb.queries.searching import terms_of
from aiotb.reading.opened import OpenRun
from aiotb.render.wording import label, setting

_MOST_STALLS, _MOST_DAMAGE, _MOST_RANKS = 200, 5, 16


def run(sweep: Sweep, query: Query) -> dict[str, Any]:
    with _the_run(sweep, query) as opened:
        whole, told = opened.of_rank(None), verdict.verdict(opened)
        stalls = opened.remembered("stalls", lambda: monitored.stalls(opened))
        return {
            "path": masked(opened.path),
            "status": told.status,
            "headline": told.headline.removeprefix(told.status).lstrip(", "),
            "details": told.details,
            "damage": [str(each) for each in opened.damage[:_MOST_DAMAGE]],
            "labels": opened.labels,
            "note": masked(opened.note),
            "hparams": list(_settings(grouping.hparams_of(opened)).items()),
            "launches": list(_launches(opened)),
            "stalls": [
                {
                    "time": each.wall_time,
                    "rank": each.rank,
                    "title": each.title,
                    "stack": each.stack,
                }
                for each in stalls[-_MOST_STALLS:]
            ],
            "stallCount": len(stalls),
            "ranks": ranks_of(whole),
            "system": [key.name for key in whole.keys("scalar", ["system"]) if is_monitored(key)],
        }


def timers(sweep: Sweep, query: Query) -> dict[str, Any]:
    """Each timer's seconds at `step` or, without one, its mean: over all ranks, and on each."""
    step = query.optional("step", int)
    with _the_run(sweep, query) as opened:
        keys, every = list(ranks.timers(opened)), ranks_of(opened)
        apart = opened.rank is None and len(every) > 1
        slow = {key: ranks.slowest_rank(opened, key, step) for key in keys if apart}
        slowest = {key: each.rank for key, each in slow.items() if each}
        listed = sorted({*every[:_MOST_RANKS], *slowest.values()}) if apart else []
        found: list[dict[str, Any]] = [
            {
                "name": label(key).partition("/")[2],
                "seconds": _seconds(opened, key, step),
                "ranks": [_seconds(opened.of_rank(rank), key, step) for rank in listed],
                "slowest": slowest.get(key),
            }
            for key in keys
        ]
    found.sort(key=lambda timer: -(timer["seconds"] or 0))
    return {"timers": for_json(found), "ranks": listed}


def console(sweep: Sweep, query: Query) -> dict[str, Any]:
    """The last `lines` of those that hold every word of `search`."""
    terms = terms_of(query.optional("search", str) or "", is_column=lambda name: False)
    with _the_run(sweep, query) as opened:
        lines = monitored.console(opened)
    found = [(number, line) for number, line in enumerate(lines) if terms.are_in(line.text)]
    shown = [
        {"number": number, "rank": line.rank, "time": line.wall_time, "text": line.text}
        for number, line in found[-how_many(query, "lines", 300) :]
    ]
    return {"lines": shown, "found": len(found), "total": len(lines)}


@contextlib.contextmanager
def _the_run(sweep: Sweep, query: Query) -> Iterator[OpenRun]:
    name, rank = query.required("run", str), query.optional("rank", int)
    with sweep.reading() as snapshots:
        opened = one_run(snapshots, name)
        if rank is not None and rank not in ranks_of(opened):
            raise KeyError(f"{name} has no rank {rank}")
        yield opened.of_rank(rank)


def _settings(hparams: Mapping[str, Any]) -> dict[str, str]:
    return {name: setting(value) for name, value in grouping.flat(masked(hparams)).items()}


def _launches(opened: OpenRun) -> Iterator[dict[str, Any]]:
    before: dict[str, str] = {}
    for launch in verdict.launches(opened):
        first = min(launch.attempts, key=lambda attempt: attempt.rank)
        now = _settings(first.hparams)
        changed = [name for name in before | now if before and before.get(name) != now.get(name)]
        commit = first.commit and f"{first.commit}{', with changes' * (first.clean is False)}"
        origin = {"command": masked(first.command), "commit": commit}
        attempts = [each for each in launch.attempts if opened.rank in (None, each.rank)]
        yield {
            "status": launch.status,
            "started": launch.started,
            "ended": launch.ended,
            "changes": [f"{n}: {before.get(n, '-')} → {now.get(n, '-')}" for n in changed],
            "origin": [(name, text) for name, text in origin.items() if text],
            "attempts": [
                {name: getattr(each, name) for name in ("status", "signal", "host", "rank")}
                | {"error": masked(each.error)}
                for each in attempts[:_MOST_RANKS]
            ],
        }
        before = now or before


def _seconds(opened: OpenRun, key: Key, step: int | None) -> float | None:
    if key not in opened.keys("scalar", [key.name]):
        return None
    series = opened.scalars(*key, x="step")
    values = series.values if step is None else series.values[series.steps == step]
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else None
