"""What one opening of a run writes besides its points: keys, definitions, restarts and indexes."""

from collections import defaultdict
from collections.abc import Iterable
from time import time

from aiotb.format import events, hparams
from aiotb.format.points import Array, Definition, Role
from aiotb.pipeline.directories import Directories, Directory
from aiotb.pipeline.resume import Resumer
from aiotb.pipeline.rewind import Rewind, save_checkpoint
from aiotb.pipeline.routes import Route
from aiotb.pipeline.stream import Outlet
from aiotb.pipeline.writer import Setup
from aiotb.storage.naming import Home

_INDEX_EVERY, _INDEX_AT_CLOSE, _MORE_FOR_EACH_TAG = 1 << 16, 1 << 13, 2000  # bytes of records


class Attempt:
    """Making one lists the run, and rewinds it if asked. It adds what it touches to `dirty`."""

    def __init__(self, setup: Setup, dirty: dict[Outlet, None]) -> None:
        self.directories = Directories(setup, dirty)
        self._setup, self._options, self._dirty = setup, setup.options, dirty
        self._gone_ranks: list[Directories] = []
        self._holders: dict[str, set[Directory]] = defaultdict(set)  # by name
        self._resumer = Resumer(self.directories)
        # Only the writer that opened the attempt supersedes, or knows enough to index.
        self._leads = not (setup.is_copy or setup.options.verbatim)
        if self._leads:
            self._begin()
        elif not setup.is_copy:
            self._begin_as_torch_does()

    def introduce(self, first_steps: list[tuple[Route, int]]) -> None:
        """Write what must precede these routes' first points."""
        first_steps = [(route, step) for route, step in first_steps if route.tag]
        for route, _ in first_steps:
            directory, name = self.directories.of(route.directory), route.defined_name
            directory.declare(route.key, route.tag, "" if name == route.key.name else name)
            if directory not in self._holders[name]:
                self._holders[name].add(directory)
                if definition := self._setup.routes.definitions.get(name):
                    directory.define(definition)
        if self._leads:
            self._resumer.restart(first_steps)

    def redefine(self, definition: Definition) -> None:
        for directory in self._holders.get(definition.name, ()):
            directory.define(definition)

    def end_batch(self, highest_steps: Array) -> None:
        """`highest_steps` is by route, here and below."""
        touched = [outlet for outlet in self._dirty if isinstance(outlet, Directory)]
        self._index(touched, highest_steps, _INDEX_EVERY)

    def finish(self, highest_steps: Array) -> None:
        for name, definition in self._setup.routes.definitions.copy().items():
            if self._leads and name not in self._holders:  # never logged, so it has no directory
                self.directories.of("").define(definition)
        self._index(self.directories.open.values(), highest_steps, _INDEX_AT_CLOSE)

    def save_checkpoint(self, name: str, highest_steps: Array) -> None:
        steps = {
            route.key: int(highest_steps[route.id])
            for directory in self.directories.open.values()
            for route in directory.routes
            if route.role != Role.DISPLAY
        }
        save_checkpoint(self._setup.store, name, self.directories.list_files(), steps)

    def release(self) -> None:
        for directories in (self.directories, *self._gone_ranks):
            directories.release()

    def _begin(self) -> None:
        if (position := self._options.rewind_to) is not None:
            self._gone_ranks = self.directories.of_gone_ranks()
            for directories in (self.directories, *self._gone_ranks):
                if directories.inherited.files:
                    Rewind(directories, position).apply()
        if self._options.hparams is not None and self._options.rank == 0:
            self.directories.of("").add(hparams.records(self._setup.opened, self._options.hparams))

    def _begin_as_torch_does(self) -> None:
        top = self.directories.of("")
        top.add(b"")  # the file is made at once
        if (step := self._options.purge_step) is not None:
            shown = self.directories.inherited_steps(Home.of("run", "")) or {}
            top.add(events.purge(time(), step, shown))

    def _index(self, directories: Iterable[Directory], highest_steps: Array, after: int) -> None:
        for directory in directories if self._leads else ():
            if directory.unindexed < after + _MORE_FOR_EACH_TAG * len(directory.routes):
                continue
            if (inherited := self.directories.inherited_steps(directory.home)) is not None:
                shown = (each for each in directory.routes if each.tag and not each.role.hidden)
                own = {route.tag: int(highest_steps[route.id]) for route in shown}
                directory.index(inherited | own)
