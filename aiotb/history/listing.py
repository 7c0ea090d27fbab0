"""Which files make up a run, and which of them may hold a key. Judged by names alone."""

from collections import defaultdict
from collections.abc import Iterable
from posixpath import basename

from aiotb.format.points import Key
from aiotb.history.event_file import EventFile
from aiotb.storage import Store, naming
from aiotb.storage.naming import Home


class Listing:
    def __init__(self, files: Iterable[EventFile]) -> None:
        self.files = sorted(files, key=_reading_order)
        self.by_home: dict[Home, list[EventFile]] = defaultdict(list)
        for file in self.files:
            self.by_home[home_of(file)].append(file)

    def candidates(self, key: Key) -> list[EventFile]:
        homes = {*naming.homes(key), Home.of("split", key.split or "")}
        found = (file for home in homes for file in self.by_home.get(home, ()))
        return sorted(found, key=_reading_order)


def home_of(file: EventFile) -> Home:
    """Other producers' directories are as good as splits."""
    return file.home or Home.of("split" if file.directory else "run", file.directory)


def event_files(store: Store, sizes: dict[str, int]) -> list[EventFile]:
    return [
        EventFile(store, path, size)
        for path, size in sizes.items()
        if "tfevents" in basename(path) or not (path or store.location.endswith(".log"))
    ]


def root_of(file: EventFile) -> str | None:
    """The directory of the run that a native logger's file is part of, if it is in sight."""
    if file.home is None:
        return None
    parts = file.directory.split("/") if file.directory else []
    for depth in range(len(parts) + 1):
        if naming.digest("/".join(parts[depth:])) == file.home.digest:
            ranked = parts[depth - 1 : depth] == [naming.rank_directory(file.hinted_rank)]
            return "/".join(parts[: depth - ranked])
    return None


def _reading_order(file: EventFile) -> tuple[str, str]:
    return file.name, file.path
