"""Which files make up a run, and which of them may hold a key. Judged by names alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import accumulate
from posixpath import join

from aiotb.format.points import Key
from aiotb.reading.cache import Cache
from aiotb.reading.event_file import EventFile
from aiotb.reading.series import source_name
from aiotb.storage import Store, naming
from aiotb.storage.naming import Home
from aiotb.storage.threads import overlapped

_MOST_REMEMBERED = 1 << 13  # answers; the runs of a sweep have the same keys and directories
_TOP = Home.of("key", "")
_MARKERS = (".sagemaker-uploaded", ".sagemaker-uploading", ".profile-empty", "Zone.Identifier")
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".txt", ".log")
_STAGING_FOLDERS = (".~tmp~/", ".rsync-partial/", ".ipynb_checkpoints/")
# The endings that rclone, aws, gsutil, browsers and editors give to a file until it is whole.
_UNFINISHED = re.compile(
    r"(.+?)(?:(?:\.\w{8})?\.partial|\.[0-9a-fA-F]{8}|_\.gstmp|~"
    r"|\.(?:tmp|temp|part|filepart|crdownload|download))",
    re.DOTALL,
)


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

    def matching(self, patterns: Sequence[str] | None) -> list[EventFile]:
        """The files that may hold a key that matches a pattern, or all if there are no patterns."""
        if not patterns:
            return self.files
        # The file of "reward" is the first to declare "reward/max".
        sought = *patterns, *filter(None, map(source_name, patterns))
        return [f for f in self.files if _may_hold(f.directory, f.hinted_rank, f.home, sought)]


def naming_the_keys(files: Sequence[EventFile], *, with_first: bool = False) -> list[EventFile]:
    """Those of the files that must be read to know the keys of all.

    In a bucket, each batch is a file. In the key layout it declares all the keys of its directory,
    which is one as a rule, so a writer's last batch there speaks for its others. The files at the
    top, with the hparams and the graphs, are all given.
    """
    rows: dict[object, list[EventFile]] = defaultdict(list)
    for file in files:
        is_of_a_key = file.home is not None and file.home.layout == "key" and file.home != _TOP
        has_one_key = is_of_a_key and not file.store.appendable
        rows[(file.directory, naming.mark_in(file.name)) if has_one_key else file].append(file)
    if len(rows) == len(files):
        return list(files)
    needed = {file for row in overlapped(_speaking_for, rows.values()) for file in row}
    if with_first:
        needed.update(row[0] for row in rows.values())
    return [file for file in files if file in needed]


def _speaking_for(row: list[EventFile]) -> list[EventFile]:
    """The last of a writer's files, back to where each declared key has shown its kind."""
    declared: set[Key] = set()
    seen: set[Key] = set()
    for position in reversed(range(len(row))):
        declared.update(each.source for each in row[position].contents.declared.values())
        seen.update(key for key, _ in row[position].labels)
        if seen and seen >= declared:
            return row[position:]
    return row


@lru_cache(maxsize=_MOST_REMEMBERED)
def matches(name: str, pattern: str) -> bool:
    """A pattern stands for a name, for the group of names below it, or is a glob."""
    return f"{name}/".startswith(f"{pattern}/") or fnmatchcase(name, pattern)


@lru_cache(maxsize=_MOST_REMEMBERED)
def matches_any(name: str, patterns: tuple[str, ...]) -> bool:
    return any(matches(name, pattern) for pattern in patterns)


@lru_cache(maxsize=_MOST_REMEMBERED)
def _may_hold(directory: str, rank: int, home: Home | None, patterns: tuple[str, ...]) -> bool:
    """Only a file in its key's own directory can be ruled out without being opened."""
    directory = directory.removeprefix(join(naming.rank_directory(rank), ""))
    is_spelled_out = "%" not in directory and "~" not in directory
    if not is_spelled_out or home != naming.Home.of("key", directory):
        return True
    if directory == naming.MONITOR_DIRECTORY:  # it holds many keys of that group
        starts = (re.split(r"[*?\[/]", pattern)[0] for pattern in patterns)
        return any(directory.startswith(start) for start in starts)
    # The directory is the name, perhaps followed by a split. Either may have several levels.
    names = accumulate(directory.split("/"), lambda above, level: f"{above}/{level}")
    return any(matches_any(name, patterns) for name in names)


def home_of(file: EventFile) -> Home:
    return file.home or naming.home_of_others(file.directory)


def event_files(store: Store, sizes: dict[str, int], cache: Cache | None = None) -> list[EventFile]:
    """A store that is one file is an event file, unless its name says that it is text."""
    cache = cache or Cache()
    if "" in sizes:
        is_text = store.location.endswith(".log") or is_named_directly(store.location)
        return [] if is_text else [EventFile(store, "", sizes[""], cache)]
    return [
        EventFile(store, path, size, cache)
        for path, size in sizes.items()
        if "tfevents" in path.rpartition("/")[2] and not _is_left_by_a_tool(path, sizes)
    ]


def is_named_directly(path: str) -> bool:
    """Whether a file that was asked for by itself may be a table. There, any name will do."""
    name = path.replace("\\", "/").rpartition("/")[2].lower()
    return name.endswith(_TABLES) and "tfevents" not in name


def ancestors(folder: str) -> Iterator[str]:
    """The folder itself, then each one above it, up to "" for the top."""
    yield folder
    while folder:
        folder = folder.rpartition("/")[0]
        yield folder


def with_parents(folders: Iterable[str]) -> set[str]:
    return {above for folder in folders for above in ancestors(folder)}


def of_one_run(files: list[EventFile], store: Store) -> list[EventFile]:
    """The files less those of nested runs. `ValueError` if the store is a folder of runs."""
    roots = [root_of(file) for file in files]
    runs = sorted({root for root in roots if root is not None})
    if "" in runs:  # other runs may be nested in this one
        return [file for file, root in zip(files, roots, strict=True) if not root]
    if runs:  # other producers' files beside it are runs too
        outside = (file for file in files if not f"{file.directory}/".startswith(f"{runs[0]}/"))
        runs = sorted({*runs, *(file.directory or "." for file in outside if file.home is None)})
    if len(runs) > 1:
        raise several_runs(store, runs)
    return files


def several_runs(store: Store, roots: list[str]) -> ValueError:
    """The error for a folder of runs that was opened as one run."""
    return ValueError(
        f"{store.location} holds {len(roots)} runs ({', '.join(roots[:3])}"
        f"{', ...' * (len(roots) > 3)}): read one of them, or all with aiotb.read_runs"
    )


def _is_left_by_a_tool(path: str, sizes: dict[str, int]) -> bool:
    """Whether a file only has an event file's name in its own, as a copy in progress has."""
    directory, _, name = path.rpartition("/")
    if name.startswith(".") or path.endswith(_MARKERS):
        return True
    if "." in directory and any(folder in path for folder in _STAGING_FOLDERS):
        return True
    unfinished = None if path.endswith(".aiotb") else _UNFINISHED.fullmatch(path)
    # A user's filename_suffix may look the same, so the file that it repeats must be known.
    return unfinished is not None and (unfinished[1] in sizes or unfinished[1].endswith(".aiotb"))


def root_of(file: EventFile) -> str | None:
    """The directory of the run that a native logger's file is part of, if it is in sight."""
    return file.home and _root_above(file.directory, file.hinted_rank, file.home)


@lru_cache(maxsize=_MOST_REMEMBERED)
def _root_above(directory: str, rank: int, home: Home) -> str | None:
    parts = directory.split("/") if directory else []
    for depth in reversed(range(len(parts) + 1)):  # the short ones have been digested before
        if naming.digest("/".join(parts[depth:])) == home.digest:
            above = parts[:depth]
            if above[-1:] == [naming.rank_directory(rank)]:
                above.pop()
            return "/".join(above)
    return None


def _reading_order(file: EventFile) -> tuple[str, str]:
    return file.name, file.path
