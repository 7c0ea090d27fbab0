"""What one opening of a run writes besides its points: keys, definitions, indexes, checkpoints.

Each file must make sense by itself, so it declares the keys that it holds and their definitions.
On a disk, a directory has one file, and a key is declared once. In a bucket each write makes a new
file, and each batch declares just the keys that it has.

An index sums up a directory so far. The next attempt reads back only to the last one, so indexes
are written often enough to bound that reading, and seldom enough to be a small part of the file.
"""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from aiotb.attempts.jobs import Jobs
from aiotb.format.points import Definition, Key, Role, groups_above
from aiotb.pipeline.shared.setup import Setup
from aiotb.storage import naming
from aiotb.writing.directories import Directory
from aiotb.writing.outputs import Pending
from aiotb.writing.resume import checkpoints
from aiotb.writing.resume.cuts import Resumer
from aiotb.writing.resume.earlier_files import raise_steps
from aiotb.writing.resume.opening import Opening
from aiotb.writing.routes import Route
from aiotb.writing.steps import Steps

_INDEX_EVERY, _INDEX_AT_CLOSE, _MORE_FOR_EACH_ROUTE = 1 << 16, 1 << 13, 2000  # bytes of records


class AttemptNotes:
    """Making one opens the run. It adds the outputs that it touches to `pending`."""

    def __init__(
        self, setup: Setup, pending: Pending, steps: Steps, advance: Callable[[], None]
    ) -> None:
        opening = Opening(setup, pending, advance)
        self.directories, self.first_epochs = opening.directories, opening.epochs
        self.resumer: Resumer | None = None
        """None if there is nothing that this attempt's points could meet."""
        has_past = bool(self.directories.past.homes or opening.other_ranks)
        if has_past and not setup.is_copy:
            self.resumer = Resumer(self.directories, steps, bool(opening.other_ranks))
        self._setup, self._options, self._pending = setup, setup.options, pending
        self._steps, self._gone_ranks = steps, opening.gone_ranks
        self._holders: dict[str, set[Directory]] = defaultdict(set)  # by defined name
        self._adopted: dict[str, Definition] = {}
        self._job_of_checkpoints: int | None = None

    def settle_definition(self, key: Key) -> Definition | None:
        """The definition that decides whether a scalar is reduced. Ask at its first point.

        It is that of earlier attempts, unless this one has defined the name itself.
        """
        if self.directories.past.homes and not self._has_defined(key.name):
            earlier = self._earlier_definition(key)
            assumed = self._setup.keys.definitions.get(key.name)
            if earlier and assumed and not earlier.reduce:  # a timer's key is always reduced
                earlier = replace(earlier, reduce=assumed.reduce)
            if earlier:
                self._adopted[key.name] = earlier
        return self._definition_named(key.name)

    def declare(self, routes: Iterable[Route]) -> None:
        stands = self._setup.store.appendable
        if not stands and self._options.layout == "key":
            # "a/b" and ("a", "b") share a directory. A reader learns that from its last file.
            directories = dict.fromkeys(self.directories.of(route.directory) for route in routes)
            routes = [route for directory in directories for route in directory.routes]
        defined: set[tuple[str, Directory]] = set()
        for route in (route for route in routes if route.tag):
            directory, name = self.directories.of(route.directory), route.defined_name
            directory.declare(route.key, route.tag, name, stands=stands)
            is_defined = (
                directory in self._holders[name] if stands else (name, directory) in defined
            )
            definition = self.definition_of(route)
            if definition and not is_defined:
                directory.define(definition, stands=stands)
            if directory not in self._holders[name]:
                self._define_groups_above(name, directory)
            self._holders[name].add(directory)
            defined.add((name, directory))

    def definition_of(self, route: Route) -> Definition | None:
        return self._definition_named(route.defined_name)

    def redefine(self, definition: Definition) -> None:
        for directory in self._holders.get(definition.name, ()):
            directory.define(self._as_routed(definition), stands=self._setup.store.appendable)

    def end_batch(self) -> None:
        for output in list(self._pending):
            if isinstance(output, Directory) and output.unindexed >= _INDEX_EVERY:
                self._index([output], _INDEX_EVERY)

    def finish(self) -> None:
        for name, definition in self._setup.keys.definitions.copy().items():
            has_directory = name in self._holders  # it has one only if it was logged
            if self._has_defined(name) and not (has_directory or self._setup.is_copy):
                self.directories.of("").define(definition)
        self._index(self.directories.open.values(), _INDEX_AT_CLOSE)

    def save_checkpoint(self, name: str, epochs: dict[str | None, int]) -> None:
        steps = {}
        if self.directories.job:  # only other ranks need these
            for directory in self.directories.open.values():
                highest = self._highest_steps(directory)
                routes = (route for route in directory.routes if route.role != Role.DISPLAY)
                steps.update({route.key: highest[route.tag] for route in routes if route.tag})
        if self._job_of_checkpoints is None:
            # A rank that missed a launch counts itself into that job. By now the others have not.
            latest = Jobs(self._setup.store).latest() if self.directories.job else 0
            self._job_of_checkpoints = max(latest, self.directories.job)
        checkpoints.save(self.directories, name, steps, epochs, self._job_of_checkpoints)

    def release(self) -> None:
        for directories in (self.directories, *self._gone_ranks):
            directories.release()

    def _has_defined(self, name: str) -> bool:
        keys = self._setup.keys
        return name in keys.definitions and name not in keys.assumed

    def _definition_named(self, name: str) -> Definition | None:
        own = self._setup.keys.definitions.get(name)
        if own is not None and self._has_defined(name):
            return self._as_routed(own)
        return self._adopted.get(name, own)

    def _groups_above(self, name: str) -> Iterator[Definition]:
        for group in groups_above(name):
            definition = self._setup.keys.definitions.get(group) or self._adopted.get(group)
            if definition is not None:
                yield definition

    def _define_groups_above(self, name: str, directory: Directory) -> None:
        """A group goes with each of its names, so that a later attempt finds it beside any one.

        A file of its own would be a run to TensorBoard.
        """
        for group in self._groups_above(name):
            if directory not in self._holders[group.name]:
                directory.define(group, stands=self._setup.store.appendable)
                self._holders[group.name].add(directory)

    def _earlier_definition(self, key: Key) -> Definition | None:
        """What earlier attempts said of the name, or else of the narrowest group that covers it."""
        past = self.directories.past
        homes = list(past.homes_of(key).values())
        if past.highest(key) is None:
            homes += past.neighbours(key)
        top = past.homes.get(naming.Home.of(self._options.layout, ""))
        if top is not None:  # it has the definitions of what was never logged
            homes.append(top)
        known = ChainMap(*(earlier.overview.definitions for earlier in homes))
        found = [known[name] for name in (key.name, *groups_above(key.name)) if name in known]
        for group in (each for each in found if each.name != key.name):
            self._adopted.setdefault(group.name, group)
        return replace(found[0], name=key.name) if found else None

    def _as_routed(self, definition: Definition) -> Definition:
        """A definition that came after its name's first point cannot change how that is reduced."""
        adopted = self._adopted.get(definition.name)
        if adopted is None or definition.name.endswith("/*"):
            return definition
        return replace(definition, reduce=adopted.reduce, lag=adopted.lag)

    def _index(self, directories: Iterable[Directory], after: int) -> None:
        for directory in directories:
            if directory.is_due_an_index(after + _MORE_FOR_EACH_ROUTE * len(directory.routes)):
                own = list(filter(None, map(self.definition_of, directory.routes)))
                for route in directory.routes:
                    own += self._groups_above(route.defined_name)
                definitions = directory.overview.definitions | {each.name: each for each in own}
                directory.index(self._highest_steps(directory), definitions)

    def _highest_steps(self, directory: Directory) -> dict[str, int]:
        """The highest step of each tag there, with what is left of the earlier attempts."""
        # A key's contributions are routed before its reduction, and reach further.
        routes = (route for route in reversed(directory.routes) if route.tag)
        own = {route.tag: int(self._steps.highest[route.id]) for route in routes}
        if self._setup.guest is None and self._options.rewind_to is None:
            return directory.overview.highest | own  # each key that was logged has been cut
        raise_steps(own, directory.overview.highest)
        return own
