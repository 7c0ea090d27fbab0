"""Which of a key's stored points survive the restarts of its run.

This is the one place that decides. `read`, `follow` and a rewind all ask it. It does no I/O: it is
given the notes of each file, and a key's points, and it answers with a mask over those points.

A logger states its restarts in notes, which `schema.proto` describes under `Supersession`. A note
never says "the points before such a time". It names the files that its attempt saw on opening, with
their sizes, and it reaches those bytes and no others. So no clock has a say.

If each attempt named all that it saw, a run would grow with the square of its attempts. So a note
names only what is new, and it also reaches what the earlier notes of its directory have named. The
notes that add up in this way are a *chain*. In format 1, each note is a chain by itself.

A rewind makes bytes *void*, and with them any notes that they hold. That is how a rewind brings
back points that a later attempt had cut. The notes are therefore judged from the newest back.

Other producers, and `SummaryWriter`, state nothing. `inferred.py` guesses at their restarts.
"""

import bisect
import sys
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from aiotb.attempts.inferred import infer_restarts
from aiotb.attempts.notes import FileNotes, Supersession
from aiotb.format.points import HIGHEST_STEP, Array, Key, Points, is_monitored

_NO_CUT = HIGHEST_STEP + 1


class Survivors(NamedTuple):
    masks: list[Array]
    """For each file's points, which of them survive."""
    inferred: list[str]
    """A sentence for each restart that no file states. The user must be told of these."""


class _Note(NamedTuple):
    """A note that no rewind has made void."""

    chain: Hashable
    age: int  # the run's newest note has the age 0
    writer: FileNotes
    says: Supersession


class _Reach(NamedTuple):
    """The notes of a chain, from this age down, reach a file's bytes below `size`."""

    chain: Hashable
    age: int
    size: int


class Restarts:
    """The restarts that some files state. `files` are in reading order.

    `set_aside` are the paths of those that an experiment wrote before another started over.
    """

    def __init__(self, files: Sequence[FileNotes], set_aside: Container[str] = ()) -> None:
        self.files, self.set_aside = files, set_aside
        self._places = {file.name: file.place for file in files}
        self.notes: dict[Key, list[_Note]] = defaultdict(list)  # that name the key, newest first
        self.reaches: dict[str, list[_Reach]] = defaultdict(list)  # by file name
        self.void: dict[str, list[range]] = defaultdict(list)  # offsets, by file name
        self._void_after: dict[Hashable, str] = {}  # by chain
        self._last_named: dict[Hashable, tuple[int, str]] = {}  # an age, and the last name it lists
        self._are_all_stated = all(file.stores_keys for file in files)
        age = 0
        for file in reversed(files):
            self._mend_chain(file)
            for note in reversed(file.supersessions):
                self._take(file, note, age)
                age += 1

    def survivors(self, key: Key, parts: Sequence[tuple[FileNotes, Points]]) -> Survivors:
        """Judge a key's points. They are given file by file, in reading order."""
        of_key = KeyRestarts(self, key)
        masks = [of_key.mask(file, points) for file, points in parts]
        if self._are_all_stated:
            return Survivors(masks, [])
        # A first point or a purge that a rewind has made void restarts nothing.
        files = [
            file._replace(purges=[each for each in file.purges if not self._is_void(file, each[0])])
            for file in self.files
        ]
        at = [n for n, (file, its) in enumerate(parts) if not self._is_void(file, its.offsets[0])]
        inferred = infer_restarts(key, files, [parts[n] for n in at], [masks[n] for n in at])
        return Survivors(masks, inferred)

    def not_void(self, name: str, offsets: Array) -> Array:
        """Which of the records at these offsets of a file no rewind has made void."""
        mask = np.ones(len(offsets), bool)
        for span in self.void.get(name, ()):
            mask[offsets.searchsorted(span.start) : offsets.searchsorted(span.stop)] = False
        return mask

    def _is_void(self, file: FileNotes, offset: int) -> bool:
        return any(span.start <= offset < span.stop for span in self.void.get(file.name, ()))

    def _take(self, file: FileNotes, note: Supersession, age: int) -> None:
        chain = file.place if note.cumulative else age
        if not self._is_void(file, note.offset):
            standing = _Note(chain, age, file, note)
            for key in {*note.cuts, *note.replaced}:
                self.notes[key].append(standing)
            for name, (size, kept) in note.extents.items():
                if kept is not None and kept < size:
                    self.void[name].append(range(kept, size))
            if note.void_after is not None:
                lowest = self._void_after.get(chain, note.void_after)
                self._void_after[chain] = min(lowest, note.void_after)
        # What an attempt saw stays true, even if its note is void.
        for name, extent in note.extents.items():
            self._add_reach(name, _Reach(chain, age, extent.size))
        if note.cumulative and note.extents:
            self._last_named[chain] = age, max(note.extents)

    def _add_reach(self, name: str, reach: _Reach) -> None:
        self.reaches[name].append(reach)
        # A chain also names files of other layouts. A rewind deals with those where they lie.
        is_of_chain = self._places.get(name) == reach.chain
        if is_of_chain and name > self._void_after.get(reach.chain, name):
            self.void[name].append(range(reach.size))

    def _mend_chain(self, file: FileNotes) -> None:
        """If the note that named a file is lost, take it that the next attempt saw all of it."""
        if file.place not in self._last_named or file.is_guest:
            return
        age, last_named = self._last_named[file.place]
        is_named = any(each.chain == file.place for each in self.reaches.get(file.name, ()))
        if file.name < last_named and not is_named:
            self._add_reach(file.name, _Reach(file.place, age, sys.maxsize))


class KeyRestarts:
    """What the stated restarts mean for one key. It judges each point by itself."""

    def __init__(self, restarts: Restarts, key: Key) -> None:
        self._restarts, self._key = restarts, key
        self._is_exempt = is_monitored(key)
        self._chains: dict[Hashable, _Chain] = {}
        self._leading: list[_Note] = []
        self._smallest_world: int | None = None
        notes = restarts.notes.get(key)
        if not notes:
            return
        by_chain: dict[Hashable, list[_Note]] = defaultdict(list)
        for note in notes:
            by_chain[note.chain].append(note)
        self._chains = {chain: _Chain(key, its) for chain, its in by_chain.items()}
        # Ranks that are gone follow rank 0 or, for a key that it does not restart, the next.
        leader = min(note.writer.rank for note in notes)
        self._leading = [n for n in notes if n.writer.rank == leader and n.writer.world_size]
        self._smallest_world = min((n.writer.world_size for n in self._leading), default=None)

    def mask(self, file: FileNotes, points: Points) -> Array:
        """Which of these points survive. They may be any stretch of the file's points."""
        if self._is_exempt or file.path in self._restarts.set_aside:
            return np.full(points.size, self._is_exempt)
        mask = self._restarts.not_void(file.name, points.offsets)
        for chain, age, size in self._restarts.reaches.get(file.name, ()):
            if chain in self._chains:
                seen = slice(points.offsets.searchsorted(size))
                self._chains[chain].apply(age, points.steps[seen], mask[seen])
        if self._smallest_world is not None and file.rank >= self._smallest_world:
            later = [note for note in self._leading if _has_outlived(note.writer, file)]
            _Chain(self._key, later).apply(sys.maxsize, points.steps, mask)
        return mask


class _Chain:
    """What some notes, given newest first, say of one key."""

    def __init__(self, key: Key, notes: Iterable[_Note]) -> None:
        self._ages, cuts = [], []
        replaced: dict[int, int] = {}  # for each step, the age of the newest note that replaces it
        for note in notes:
            self._ages.append(note.age)
            cuts.append(note.says.cuts.get(key, _NO_CUT))
            for step in note.says.replaced.get(key, ()):
                replaced.setdefault(step, note.age)
        self._lowest_cuts = list(accumulate(cuts, min, initial=_NO_CUT))
        self._replaced = np.array(list(replaced.items()), np.int64) if replaced else None

    def apply(self, age: int, steps: Array, mask: Array) -> None:
        """Clear the mask where the notes of this age, and all newer ones, supersede a point."""
        cut = self._lowest_cuts[bisect.bisect_right(self._ages, age)]
        if cut != _NO_CUT:
            mask &= steps < cut
        if self._replaced is not None:
            replaced_steps, ages = self._replaced.T
            mask &= ~np.isin(steps, replaced_steps[ages <= age])


def _has_outlived(writer: FileNotes, file: FileNotes) -> bool:
    """Whether `file` is of an earlier job, and of a rank that the writer's job does not have."""
    if file.rank < writer.world_size:
        return False
    if writer.job is None:  # format 1 has nothing better than the clocks
        return file.opened < writer.opened
    return (file.job or 0) < writer.job
