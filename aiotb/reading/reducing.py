"""Reading a reduced key from large files, one block at a time.

Ten million contributions would take a gigabyte to hold and sort, though their curve may have only
a thousand steps. So a first pass reads the notes alone, and a second sums up each block's surviving
contributions and forgets them.
"""

from collections.abc import Callable, Sequence

import numpy as np

from aiotb.attempts.restarts import Restarts, Verdict
from aiotb.format.points import Array, Definition, Key, Reduction, Role, reduced_names
from aiotb.format.totals import Totals
from aiotb.reading.event_file import EventFile, are_large
from aiotb.reading.series import Series, highest_by_group, source_name

Candidates = Callable[[Key], Sequence[EventFile]]


def reduced_series(key: Key, candidates: Candidates, rank: int | None) -> Series | None:
    """The key's curve, or None unless it is large and every attempt has reduced it alike."""
    series = _reduced(key, key, candidates(key), rank)
    name = source_name(key.name)
    if series is None and name is not None:
        source = Key(name, key.split)
        series = _reduced(key, source, candidates(source), rank)
    return series


def _reduced(key: Key, source: Key, files: Sequence[EventFile], rank: int | None) -> Series | None:
    if not (are_large(files) and all(file.home for file in files)):
        return None
    for file in files:
        file.read_unless_reduced(source)
    holders = [file for file in files if (source, "scalar") in file.labels]
    definitions = [file.contents.definitions.get(source.name) for file in holders]
    reduction = _common_reduction(key, definitions)
    if reduction is None:
        return None
    verdict = Verdict(Restarts([file.account for file in files]), source)
    sums = _Sums()
    for file in holders:
        if rank in (None, file.rank):
            sums.add_file(file, source, verdict)
    if not sums.totals:
        return None
    totals = sums.totals[0].merged(*sums.totals[1:])
    blocks_steps = np.concatenate([block.steps for block in sums.totals])
    epochs = highest_by_group(np.concatenate(sums.epochs), blocks_steps, totals.steps)
    columns = totals.steps, totals.reduced(reduction), totals.wall_times, totals.counts, epochs
    ranks = tuple(sorted(sums.ranks))
    return Series(key, *columns, definitions[-1], ranks, sums.late, sums.superseded)


def _common_reduction(key: Key, definitions: Sequence[Definition | None]) -> Reduction | None:
    """The reduction that the key stands for, if all the definitions agree on one."""
    reductions = {reduced_names(each).get(key.name) if each else None for each in definitions}
    return reductions.pop() if len(reductions) == 1 else None


class _Sums:
    """All that is kept of a key's surviving contributions."""

    def __init__(self) -> None:
        self.totals: list[Totals] = []  # one for each block
        self.epochs: list[Array] = []  # the highest at each step of those
        self.ranks: set[int] = set()
        self.late = self.superseded = 0

    def add_file(self, file: EventFile, source: Key, verdict: Verdict) -> None:
        for block in file.blocks(source, "scalar"):
            is_logged = block.roles != Role.DISPLAY
            survives = is_logged & verdict.mask(file.account, block)
            points = block.take(survives)
            self.superseded += int(np.count_nonzero(is_logged)) - points.size
            if not points.size:
                continue
            totals = Totals.of(points.steps, points.values, points.counts, points.wall_times)
            epochs = file.contents.epochs(source.split, points.offsets)
            self.totals.append(totals)
            self.epochs.append(highest_by_group(epochs, points.steps, totals.steps))
            self.ranks.add(file.rank)
            self.late += int(np.count_nonzero(points.roles == Role.LATE))
