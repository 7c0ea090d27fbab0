"""What a position stands for: a small file in the run, so that the position itself stays small.

The file must say how much of each event file there was, without naming them all: in a bucket each
flush makes one more. So for each directory it gives two names. Files up to the newest that the
attempt found were there whole, and so were the attempt's own, up to its newest. Only files that
may grow, and those of other writers, are listed with their sizes.
"""

import json
from collections.abc import Mapping
from posixpath import basename
from typing import Any, NamedTuple

from aiotb.format.points import Key
from aiotb.format.schema import FORMAT_VERSION
from aiotb.reading.event_file import EventFile
from aiotb.reading.listing import home_of
from aiotb.settings.options import Checkpoint
from aiotb.storage import Store, naming
from aiotb.writing.directories import Directories
from aiotb.writing.resume.past import Past, outline_of

_GUESTS = ".checkpoints/guests"


class Saved(NamedTuple):
    """A checkpoint, of the rank that took it."""

    sizes: Mapping[str, int] = {}  # by file name
    steps: Mapping[Key, int] = {}  # the highest, for the other ranks to go back to
    newest: Mapping[str, tuple[str, str]] = {}  # by home: the last file found, and the last written
    mark: str = ""  # in the names of the attempt's files
    epochs: dict[str | None, int] | None = None
    job: int | None = None  # None in format 1
    rank: int | None = None  # None if the file does not say
    is_known: bool = True
    """If not, the position's time is all that there is to go by."""

    def kept(self, file: EventFile) -> int:
        """How many of a file's bytes there were at the checkpoint."""
        if file.name in self.sizes:
            return self.sizes[file.name]
        found, own = self.newest.get("-".join(home_of(file)), ("", ""))
        was_own = file.name <= own and _is_own(file.name, self.mark)
        return file.size if was_own or file.name <= found else 0


def save(
    directories: Directories,
    name: str,
    steps: dict[Key, int],
    epochs: dict[str | None, int],
    job: int,
) -> None:
    """Save a checkpoint. All that the attempt has accepted must be in storage by then."""
    setup, store = directories.setup, directories.setup.store
    # To a guest every file is another writer's, since the attempt beside it is still at work.
    mark = "" if setup.guest else naming.mark_of(setup.attempt)
    newest = {home: [earlier.newest, ""] for home, earlier in directories.past.homes.items()}
    sizes = _changes_by_others(directories, mark)
    for home, directory in directories.open.items():
        if directory.path is not None:
            newest.setdefault(home, ["", ""])[1] = basename(directory.path)
            if store.appendable:
                sizes[basename(directory.path)] = store.size(directory.path)
    content = {
        "format": FORMAT_VERSION,
        "mark": mark,
        "newest": {"-".join(home): names for home, names in newest.items()},
        "sizes": sizes,
        "steps": [(*key, step) for key, step in steps.items()],
        "epochs": list(epochs.items()),
        "job": job,
        "rank": setup.options.rank,
    }
    store.put(_path(name), json.dumps(content).encode())


def _changes_by_others(directories: Directories, mark: str) -> dict[str, int]:
    """The sizes of the files that other writers have made or added to since the opening."""
    setup, store = directories.setup, directories.setup.store
    if store.is_write_only or not (store.appendable or setup.guest or _has_guests(store)):
        return {}
    changes = {}
    for home, now in Past(store, outline_of(store, setup.options.rank)).homes.items():
        before = directories.past.homes.get(home)
        sizes_before = {file.name: file.size for file in before.growing()} if before else {}
        since = now.regular_after(before.newest if before else "")
        others = [name for name in since if not _is_own(name, mark)]
        for name in (*others, *now.guests, *filter(now.has, sizes_before)):
            size = now.file(name).size
            if setup.guest or size != sizes_before.get(name):
                changes[name] = size
    return changes


def announce_guest(store: Store) -> None:
    """Listing a bucket is slow, so a checkpoint there does it only if a guest has left word."""
    if not (store.appendable or store.is_write_only or _has_guests(store)):
        store.put(_GUESTS, b"")


def load(store: Store, position: Checkpoint, rank: int) -> Saved:
    """Raises `ValueError` if the position is not of this run, or its file is damaged."""
    name = position["id"]
    if name is None:  # taken by a rank that writes nothing
        return Saved(is_known=False)
    try:
        saved, previous = _read(store, name)
    except FileNotFoundError:
        in_sight = store.names(naming.rank_directory(position["rank"]))
        if rank != position["rank"] and all(map(_is_shared_by_ranks, in_sight)):
            return Saved(is_known=False)  # the two ranks do not share a disk
        raise ValueError(
            f"rewind_to is not a checkpoint of this run: there is no {store.describe(_path(name))}"
        ) from None
    if saved.rank not in (None, position["rank"]):
        raise ValueError(
            f"rewind_to is damaged: rank {saved.rank} took that checkpoint, "
            f"not rank {position['rank']}"
        )
    sizes, visited = dict(saved.sizes), {name}
    while rank == position["rank"] and previous is not None and previous not in visited:
        visited.add(previous)
        try:
            earlier, previous = _read(store, previous)
        except FileNotFoundError as error:
            where = store.describe(_path(name))
            raise ValueError(f"the checkpoint {where} needs one that is gone: {error}") from None
        for file_name, size in earlier.sizes.items():
            if not _is_own(file_name, saved.mark):
                sizes.setdefault(file_name, size)
    return saved._replace(sizes=sizes)


def _read(store: Store, name: str) -> tuple[Saved, str | None]:
    """A checkpoint's own file, and the name of the one that it builds on, as format 2's may."""
    data = store.read(_path(name))
    try:
        return _parsed(json.loads(data))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        where = store.describe(_path(name))
        raise ValueError(f"the checkpoint {where} is damaged: {error!r}") from None


def _parsed(content: Any) -> tuple[Saved, str | None]:
    if content["format"] > FORMAT_VERSION:
        raise ValueError(f"it is in format {content['format']}: upgrade aiotb")
    sizes = {name: _natural(size) for name, size in content["sizes"].items()}
    steps = {Key(name, split): _integer(step) for name, split, step in content["steps"]}
    if content["format"] == 1:
        return Saved(sizes, steps), None
    newest = {home: (_text(old), _text(own)) for home, (old, own) in content["newest"].items()}
    epochs = {split: _natural(epoch) for split, epoch in content["epochs"]}
    mark, job = _text(content["mark"]), _natural(content["job"])
    saved = Saved(sizes, steps, newest, mark, epochs, job, content.get("rank"))
    previous = content.get("previous")
    if previous is not None and not previous.isalnum():
        raise ValueError(f"{previous!r} is not the name of a checkpoint")
    return saved, previous


def _integer(value: object) -> int:
    if type(value) is not int or not -(2**63) <= value < 2**63:
        raise TypeError(f"{value!r} is not an integer of 64 bits")
    return value


def _natural(value: object) -> int:
    if _integer(value) < 0:
        raise ValueError(f"{value!r} is negative")
    return _integer(value)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not a name")
    return value


def _is_own(file_name: str, mark: str) -> bool:
    return f".{mark}.r" in file_name and not naming.is_by_guest(file_name)


def _is_shared_by_ranks(name: str) -> bool:
    return name.startswith(".") or naming.RANK_DIRECTORY.fullmatch(name) is not None


def _has_guests(store: Store) -> bool:
    try:
        store.read(_GUESTS)
    except FileNotFoundError:
        return False
    return True


def _path(name: str) -> str:
    return f".checkpoints/{name}.json"
