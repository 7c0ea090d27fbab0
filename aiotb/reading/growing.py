"""Event files that are still being written. Each look at one reads only its new bytes."""

import contextlib
from collections.abc import Iterator

from aiotb.format.points import Key, Kind, Points
from aiotb.reading.contents import Contents, Label
from aiotb.reading.event_file import EventFile
from aiotb.reading.listing import Listing
from aiotb.reading.opened import OpenRun
from aiotb.storage.store import Store


class GrowingFile(EventFile):
    """An event file that is read bit by bit. Its `size` is how much of it has been seen."""

    def __init__(self, store: Store, path: str) -> None:
        super().__init__(store, path, 0)
        self._contents = Contents(store, path)
        self._kept: dict[Label, list[Points]] | None = None

    def advance(self, size: int) -> Iterator[dict[Label, Points]]:
        """The scalars of each further block, up to `size`."""
        if size <= self.size:
            return
        with contextlib.suppress(FileNotFoundError):  # deleted since it was listed
            for found in self.contents.scan(size, _is_scalar):
                for outdated in ("labels", "account"):  # cached properties
                    vars(self).pop(outdated, None)
                if self._kept is not None:
                    _keep(found, self._kept)
                yield found
            self.size = size

    def keep_points(self) -> dict[Label, list[Points]]:
        """From now on hold the scalars, for `points`. Those that have gone by are read again."""
        if self._kept is None:
            kept: dict[Label, list[Points]] = {}
            again = Contents(self.store, self.path)
            with contextlib.suppress(FileNotFoundError):
                for found in again.scan(self.contents.scanned, _is_scalar):
                    _keep(found, kept)
            self._kept = kept
        return self._kept

    def forget_points(self) -> None:
        """Stop holding the scalars, until `keep_points` or `points` is called again."""
        self._kept = None

    def gather(self, size: int) -> None:
        """Advance, and keep what is found for `points`."""
        self.keep_points()
        for _ in self.advance(size):
            pass

    def points(self, key: Key, kind: Kind) -> Points | None:
        label = self.labels.get((key, kind))
        pieces = label and self.keep_points().get(label)
        if not pieces:
            return None
        pieces[:] = [Points.joined(pieces)]
        return pieces[0]


class GrowingRun:
    """A run's event files, which keep their places from one listing to the next."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._files: dict[str, GrowingFile] = {}

    def files(self, sizes: dict[str, int]) -> list[GrowingFile]:
        """The event files of a listing that belong to the run, in reading order."""
        paths = [file.path for file in OpenRun(self._store, sizes).listing.files]
        for path in set(paths) - self._files.keys():
            self._files[path] = GrowingFile(self._store, path)
        return [self._files[path] for path in paths]

    def forget_points(self) -> None:
        for file in self._files.values():
            file.forget_points()

    def snapshot(self, sizes: dict[str, int]) -> OpenRun:
        """The run's scalars, as `read` would give them. It is valid until the next snapshot."""
        run, files = OpenRun(self._store, sizes), self.files(sizes)
        for file in files:
            file.gather(sizes[file.path])
        run.listing = Listing(files)
        return run


def _is_scalar(label: Label) -> bool:
    return label[1] == "scalar"


def _keep(found: dict[Label, Points], kept: dict[Label, list[Points]]) -> None:
    for label, points in found.items():
        kept.setdefault(label, []).append(points)
