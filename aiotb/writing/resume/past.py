"""What a rank's directories held when an attempt opened. Only that counts as earlier."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from posixpath import join

from aiotb.format.points import Key
from aiotb.reading.event_file import EventFile
from aiotb.reading.listing import event_files, home_of, root_of
from aiotb.storage import Store, naming
from aiotb.storage.naming import Home
from aiotb.storage.store import Outline
from aiotb.writing.resume.earlier_files import EarlierFiles

_SPLITS_CONSULTED = 4  # for the definition of a new key


class Past:
    """The event files of one rank, less those of nested runs and those that bear `own_mark`.

    An attempt's own files are there if one of its copies was quicker to write than it was to open.
    """

    def __init__(self, store: Store, outline: Outline, own_mark: str = "") -> None:
        self.outline, self._store = outline, store
        self._has_foreign_files = False
        homes: dict[Home, EarlierFiles] = defaultdict(lambda: EarlierFiles(store))
        for directory, folder in outline.items():
            for group in self._groups(directory, folder.names):
                names, sample = group, EventFile(store, join(directory, group[0]), 0)
                if own_mark and naming.is_by_guest(sample.name):
                    names = [name for name in group if own_mark not in name]
                if names and not root_of(sample):
                    homes[home_of(sample)].add(names, directory, folder)
        self.homes = dict(homes)
        used = {home.layout for home in homes}
        self._layouts = [layout for layout in naming.LAYOUTS if layout in used]

    def homes_of(self, key: Key) -> dict[Home, EarlierFiles]:
        """The homes that may hold a key. There are several if the run's layout has changed."""
        possible = [Home.of(layout, naming.place(key, layout)[0]) for layout in self._layouts]
        if self._has_foreign_files:  # their directories are splits, and are not escaped
            possible.append(Home.of("split", key.split or ""))
        return {home: self.homes[home] for home in possible if home in self.homes}

    def neighbours(self, key: Key) -> list[EarlierFiles]:
        """Where to look for the definition of a key that is new to the run, nearest first.

        They are few, however many keys the run has: one for the key's name, one for each group
        above it, and the newest of the homes that keys share.
        """
        folder = naming.place(Key(key.name, None), "key")[0]
        nearest = (self._newest_below.get(each) for each in _and_parents(folder))
        return [*filter(None, nearest), *self._newest_shared]

    @cached_property
    def _newest_below(self) -> dict[str, EarlierFiles]:
        """For each folder, the newest home of a single key in or below it."""
        newest: dict[str, EarlierFiles] = {}
        for home, earlier in sorted(self.homes.items(), key=lambda item: item[1].newest):
            if home.layout == "key":
                first, _, rest = earlier.directory.partition("/")
                folder = rest if naming.RANK_DIRECTORY.fullmatch(first) else earlier.directory
                newest.update(dict.fromkeys(_and_parents(folder), earlier))
        return newest

    @cached_property
    def _newest_shared(self) -> list[EarlierFiles]:
        shared = (earlier for home, earlier in self.homes.items() if home.layout != "key")
        ours = [each for each in shared if naming.hint_in(each.newest)]  # others define nothing
        return heapq.nlargest(_SPLITS_CONSULTED, ours, key=lambda earlier: earlier.newest)

    def highest(self, key: Key) -> int | None:
        """The highest step that earlier attempts left of a key."""
        found = (
            earlier.overview.highest.get(_tag_of(key, home))
            for home, earlier in self.homes_of(key).items()
        )
        return max((step for step in found if step is not None), default=None)

    def is_unread(self, key: Key) -> bool:
        """Whether some files that may hold a key could not be read, so `highest` may miss steps."""
        return not all(earlier.overview.is_whole for earlier in self.homes_of(key).values())

    def _groups(self, directory: str, names: list[str]) -> Iterator[list[str]]:
        """Split a directory's names by their hints, with little work for each name."""
        hint = naming.hint_in(names[-1])
        if hint and _all_end_with(names, hint):  # as they nearly always do
            yield names
            return
        ours = [name for name in names if name.endswith(".aiotb")]
        others = set(names).difference(ours)
        while ours:
            hint = naming.hint_in(ours[-1])
            if hint is None:
                others.add(ours.pop())
                continue
            yield [name for name in ours if name.endswith(hint)]
            ours = [name for name in ours if not name.endswith(hint)]
        files = event_files(self._store, {join(directory, name): 0 for name in others})
        if files:
            self._has_foreign_files = True
            yield [file.name for file in files]


def outline_of(store: Store, rank: int, ranks_met: set[int] | None = None) -> Outline:
    """One rank's files. Rank 0 meets the others' directories, and adds those to `ranks_met`."""

    def is_a_ranks(directory: str) -> bool:
        match = naming.RANK_DIRECTORY.fullmatch(directory)
        if match and ranks_met is not None:
            ranks_met.add(int(match[1]))
        return match is not None

    try:
        return store.outline(naming.rank_directory(rank), skip=None if rank else is_a_ranks)
    except FileNotFoundError:
        return {}


def _all_end_with(names: list[str], ending: str) -> bool:
    """One search of the joined names is faster than a test of each. No name has a slash."""
    return "/".join([*names, ""]).count(f"{ending}/") == len(names)


def _and_parents(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = folder.rpartition("/")[0]


def _tag_of(key: Key, home: Home) -> str:
    return naming.place(key, "run")[1] if home.layout == "run" else key.name
