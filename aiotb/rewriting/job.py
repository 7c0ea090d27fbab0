"""One whole rewrite, of one run or of many.

Whatever can be refused is refused before the first byte is written, so a mistake in the arguments
leaves no half-made copy behind.
"""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import PurePath
from posixpath import join
from typing import Any, NamedTuple, TypeAlias, get_args

from aiotb.format.points import Kind
from aiotb.messages import warn
from aiotb.pickles import public
from aiotb.reading.event_file import EventFile
from aiotb.reading.listing import event_files, root_of
from aiotb.reading.membership import runs_in
from aiotb.reading.opened import OpenRun, open_run, with_replaced
from aiotb.reading.tool_folders import each_once, named, set_apart
from aiotb.rewriting.edits import Edits
from aiotb.rewriting.plan import Plan
from aiotb.storage import Location, StorageOptions, is_upath, is_url, store_at
from aiotb.storage.naming import LAYOUTS, Layout
from aiotb.storage.store import Store, within

Progress: TypeAlias = Callable[[Sequence[Any], str], AbstractContextManager[Iterable[Any]]]
"""Takes the items of some long work and a word for that work, and gives the items back."""


@public
class Rewritten(NamedTuple):
    """What `rewrite` did."""

    runs: int
    """How many runs it made."""
    points: int
    """How many points it wrote."""
    superseded: int
    """How many points it left out because a restart had superseded them."""


def rewrite(
    source: Location | Iterable[Location],
    destination: Location,
    *,
    layout: Layout | None = None,
    rename: Mapping[str, str] | None = None,
    drop: str | Iterable[str] = (),
    from_step: int | None = None,
    to_step: int | None = None,
    merge: bool = False,
    storage_options: StorageOptions | None = None,
) -> Rewritten:
    """Make a new, valid copy of a run in `destination`, a folder that is new or empty.

    A folder of runs is copied run by run, and each run keeps its name. Several sources are merged
    into one run. No source is ever changed.

    `layout` defaults to the source's. `rename` maps old names or groups to new ones, and `drop`
    takes names, groups and globs. `from_step` and `to_step` are the first and last steps to keep.
    With `merge`, the files of a run are interleaved, and none is taken for a restart.
    `storage_options` go to each of the places that is a URL.
    """
    is_one = isinstance(source, str | os.PathLike) or is_upath(source)
    is_several = isinstance(source, Iterable) and not is_one
    sources: Any = source if is_several else [source]
    *stores, target = (
        store_at(place, storage_options if is_url(place) else None)
        for place in (*sources, destination)
    )
    edits = Edits(rename or {}, [drop] if isinstance(drop, str) else [*drop], from_step, to_step)
    return carry_out(stores, target, layout, edits, merge, _unseen)


def carry_out(
    sources: list[Store],
    destination: Store,
    layout: Layout | None,
    edits: Edits,
    merge: bool,
    progress: Progress,
) -> Rewritten:
    """Do the work of `rewrite`, and let `progress` show how far it has come."""
    if layout not in (None, *LAYOUTS):
        raise ValueError(f"layout must be 'key', 'split' or 'run', not {layout!r}")
    runs_by_copy, loose_files = _opened(sources)
    runs = [run for own in runs_by_copy.values() for run in own]
    files = [file for run in runs for file in run.listing.files]
    _refuse_unfit(destination, [*sources, *(run.store for run in runs)], files)
    with progress(files, "Scanning") as each:
        for file in each:
            _ = file.contents
    edits.verify(_names_in(runs))
    plans = [
        Plan(own, within(destination, name), layout, edits, merge)
        for name, own in runs_by_copy.items()
    ]
    try:
        destination.prepare()
        for file in loose_files:
            destination.put(file.path, file.store.read(file.path))
        with progress([task for plan in plans for task in plan.tasks()], "Copying") as tasks:
            for task in tasks:
                task()
    except Exception as error:
        error.add_note(f"the copy at {destination.location} is incomplete")
        raise
    return Rewritten(
        runs=len(plans),
        points=sum(plan.copy.points for plan in plans),
        superseded=sum(plan.superseded for plan in plans),
    )


def _names_in(runs: list[OpenRun]) -> set[str]:
    return {key.name for run in runs for kind in get_args(Kind) for key in run.keys(kind)}


def _unseen(items: Sequence[Any], doing: str) -> AbstractContextManager[Iterable[Any]]:
    return contextlib.nullcontext(items)


def _opened(sources: list[Store]) -> tuple[dict[str, list[OpenRun]], list[EventFile]]:
    """The runs that go into each copy, by its path, and the event files that are part of no run.

    Several sources make one copy. A single folder of runs makes a copy of each.
    """
    if not sources:
        raise ValueError("give at least one source")
    if len(sources) == 1 and (several := _as_several_runs(sources[0])):
        return several
    return {"": [_as_one_run(source) for source in sources]}, []


def _as_several_runs(source: Store) -> tuple[dict[str, list[OpenRun]], list[EventFile]] | None:
    try:
        sizes = source.walk()
    except FileNotFoundError:  # it may be an earlier experiment, such as `runs/a@1`
        return None
    files, found = event_files(source, set_apart(source, sizes)[1]), runs_in(source, sizes)
    if not found.keys() - {""} or "" in map(root_of, files):
        return None
    roots = {run.path: root for root, run in found.items()}
    by_name = named({roots[run.path]: run for run in each_once(list(found.values()))})
    runs = {name: OpenRun(run.store, run.sizes, raw=True) for name, run in by_name.items()}
    taken = {join(root, path) for root, run in found.items() for path in run.sizes}
    loose_files = [file for file in files if file.path not in taken]
    return {name: [run] for name, run in with_replaced(runs).items()}, loose_files


def _as_one_run(source: Store) -> OpenRun:
    """Open a source as `read` would, and tell of the other runs that lie within it."""
    try:
        run = open_run(source, raw=True)
    except ValueError:
        message = f"{source.location} holds several runs, so it must be the only source"
        raise ValueError(message) from None
    own_files = run.listing.files
    if not own_files and not run.keys():
        raise FileNotFoundError(f"there is no run at {source.location}")
    own_paths = {file.path for file in own_files}
    inner = {
        root: any(join(root, path) in own_paths for path in found.sizes)
        for root, found in runs_in(run.store, run.sizes).items()
    }
    if len(inner) > 1:
        for root, is_taken in sorted(inner.items()):
            fate = "is merged in, though" if is_taken else "is left out:"
            if root:
                warn(f"{run.store.describe(root)} {fate} it is a run of its own", UserWarning)
    for earlier in run.replaced.values():
        warn(f"{earlier.path} is left out: it is a run of its own", UserWarning)
    return run


def _refuse_unfit(destination: Store, sources: Iterable[Store], files: Iterable[EventFile]) -> None:
    target = _resolved(destination.location)
    # A link within a source may lead anywhere, so the folders of its files count as well.
    folders = {file.store.describe(file.directory) for file in files}
    for place in [*(source.location for source in sources), *sorted(folders)]:
        if target.is_relative_to(taken := _resolved(place)) or taken.is_relative_to(target):
            raise ValueError(
                f"the destination {destination.location} overlaps the source {place}: "
                "choose a folder outside it"
            )
    if destination.names(""):
        raise FileExistsError(f"the destination {destination.location} is not empty")


def _resolved(location: str) -> PurePath:
    return PurePath(
        location.rpartition("::")[2] if is_url(location) else os.path.realpath(location)
    )
