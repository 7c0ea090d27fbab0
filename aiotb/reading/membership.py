"""Which files of a listing make up which run.

The files of aiotb's own loggers say where their run begins, in their names. For other producers
the rule is TensorBoard's, that each folder with event files is a run, with these exceptions:

- A folder that is named like a split, an epoch or a rank is part of its parent.
- The folders that `add_scalars` makes are part of the run whose writer made them.
- A run that has points takes in a subfolder if that is its only other one.

Names settle nearly all of this. A file is opened only where event files lie above other ones, or
where a folder has no event files, and even then only its start is read.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Container, Iterable
from functools import cache
from posixpath import basename, dirname, join

from aiotb.messages import warn
from aiotb.reading.contents import Contents
from aiotb.reading.event_file import EventFile
from aiotb.reading.listing import ancestors, event_files, is_named_directly, root_of, with_parents
from aiotb.reading.metric_files.metric_file import MetricFile, by_folder, the_one_among
from aiotb.reading.text_logs import TextLogs
from aiotb.reading.tool_folders import Found, set_apart
from aiotb.storage import naming
from aiotb.storage.store import Store, within

_EPOCH = re.compile(r"epoch-\d+")
_SPLIT = re.compile(r"train(ing)?|val(id(ation)?)?|eval(uation|_.+)?|test|dev", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*[a-z])-?\d+")  # Ultralytics follows train with train2 and train3
_TRIAL = re.compile(r"\d{10}\.\d+")  # `add_hparams` names its folder after the time
_HEAD = 1 << 14  # bytes


def runs_in(store: Store, sizes: dict[str, int]) -> dict[str, Found]:
    """The runs among the files of one listing, each under the path of its folder."""
    of_tools, sizes = set_apart(store, sizes)
    membership = _Membership(store, sizes, of_tools)
    members: dict[str, dict[str, int]] = defaultdict(dict, of_tools)
    for path, size in sizes.items():
        root = membership.root_of(path)
        if root is not None:
            members[root][below(root, path)] = size
    return {root: Found(within(store, root), own) for root, own in members.items()}


def below(top: str, path: str) -> str:
    return "" if path == top else path.removeprefix(f"{top}/")


class _Membership:
    def __init__(self, store: Store, sizes: dict[str, int], of_tools: Iterable[str]) -> None:
        self._store, self._sizes = store, sizes
        self._stated: dict[str, str] = {}  # the root that each of our own files names
        self._foreign: dict[str, list[EventFile]] = defaultdict(list)  # the others, by folder
        for file in event_files(store, sizes):
            root = root_of(file)
            if root is None:
                self._foreign[file.directory].append(file)
            else:
                self._stated[file.path] = root
        self._ours = set(self._stated.values())
        # For each folder that is known to be in a run, the root of that run.
        self._roots = {root: root for root in self._ours}
        self._above_ours = with_parents(dirname(root) for root in self._ours if root)
        self._has_points = cache(self._look_for_points)
        # The folders that have a numbered sibling. Beside train2, train is a run and not a split.
        self._renumbered = {join(dirname(folder), _stem(folder)) for folder in self._foreign}
        self._group_event_files()
        self._group_metric_files()
        self._group_text_logs()
        self._group_journals()
        self._group_common_names(of_tools)

    def root_of(self, path: str) -> str | None:
        if path in self._stated:
            return self._stated[path]
        folder = _nearest(dirname(path), self._roots)
        return None if folder is None else self._roots[folder]

    def _group_event_files(self) -> None:
        holders = self._ours | self._foreign.keys()
        # The folders of other producers, under the nearest folder above that has event files.
        children: dict[str | None, list[str]] = defaultdict(list)
        for folder in sorted(self._foreign.keys() - self._ours):
            children[_nearest(dirname(folder), holders) if folder else None].append(folder)
        self._roots |= {folder: self._guessed_root(folder) for folder in children.pop(None, [])}
        for parent, folders in children.items():  # they are sorted, so a parent has its root by now
            assert parent is not None
            apart = self._runs_below(parent, folders)
            self._roots |= {folder: apart.get(folder, self._roots[parent]) for folder in folders}
            if len(apart) == len(folders) and self._is_stray(parent):
                del self._roots[parent]
        for root in self._ours:
            parent = _nearest(dirname(root), self._roots)
            if parent is not None and parent not in children and self._is_stray(parent):
                del self._roots[parent]

    def _runs_below(self, parent: str, folders: list[str]) -> dict[str, str]:
        """The root of each folder that is not part of its parent's run."""
        # Whether the folders with a certain first word are of `add_scalars`. One speaks for all.
        of_add_scalars: dict[str, bool] = {}
        apart = {}
        for folder in folders:
            path = below(parent, folder)
            top = join(parent, path.partition("/")[0])
            is_named_like_a_part = self._guessed_root(top) != top
            if is_named_like_a_part or self._is_ours(folder, parent):
                continue
            word = re.split("[_/]", path)[0]
            if word != path and word not in of_add_scalars:
                of_add_scalars[word] = self._is_of_add_scalars(folder, path)
            if word == path or not of_add_scalars[word]:
                apart[folder] = self._guessed_root(folder)
        roots = set(apart.values())
        if len(roots) == 1 and parent not in self._above_ours:
            is_trial = _TRIAL.fullmatch(basename(roots.pop()))
            if is_trial or self._has_points(parent):  # the parent takes in its only other subfolder
                return {}
        return apart

    def _is_ours(self, folder: str, parent: str) -> bool:
        """Whether it is a key's directory that was renamed, or whose files were."""
        return parent in self._ours and any(
            file.home or file.name.endswith(".aiotb") for file in self._foreign[folder]
        )

    def _is_of_add_scalars(self, folder: str, path: str) -> bool:
        """Such a folder holds one tag, and is named <tag>_<curve> or <tag>/<curve>."""
        tags = [tag for tag, _ in _start_of(self._foreign[folder][0]).labels]
        return len(tags) == 1 and _in_words(path).startswith(f"{_in_words(tags[0])}_")

    def _look_for_points(self, folder: str) -> bool:
        """Whether a folder has points or hparams. A sweep's schema is neither."""
        if folder in self._ours or folder not in self._foreign:
            return True
        starts = (_start_of(file) for file in self._foreign[folder])
        is_large = any(file.size > _HEAD for file in self._foreign[folder])
        return is_large or any(start.labels or start.hparams for start in starts)

    def _is_stray(self, folder: str) -> bool:
        """Whether a folder above other runs has nothing to show, and so is no run itself."""
        return self._roots[folder] == folder and not self._has_points(folder)

    def _guessed_root(self, folder: str) -> str:
        """The folder, less the levels that are named like an epoch, a split or a rank."""
        if folder in self._renumbered or self._is_of_ultralytics(folder):
            return folder
        for level in (_EPOCH, _SPLIT, naming.RANK_DIRECTORY):
            if level.fullmatch(basename(folder)):
                folder = dirname(folder)
        return folder

    def _is_of_ultralytics(self, folder: str) -> bool:
        return basename(folder) == "train" and join(folder, "results.csv") in self._sizes

    def _group_metric_files(self) -> None:
        """A metric file makes a run only if no event files lie in, below or above its folder."""
        taken = with_parents([*self._ours, *self._foreign])
        files = {
            folder: the_one_among(self._store, paths)
            for folder, paths in by_folder(self._sizes).items()
            if folder not in taken
            if (parent := _nearest(folder, self._roots)) is None or self._is_stray(parent)
        }
        if "" in self._sizes and is_named_directly(self._store.location):
            files[""] = MetricFile(self._store, "")
        self._of_common_names = {at: file for at, file in files.items() if file.has_common_name}
        self._take({at: file for at, file in files.items() if not file.has_common_name})

    def _group_common_names(self, of_tools: Iterable[str]) -> None:
        """A sweep may keep a `log.txt` of its own, so such a file counts only above no run."""
        tables = {at: file for at, file in self._of_common_names.items() if not file.is_console}
        runs = [*self._roots, *of_tools, *(at for at, file in tables.items() if not file.why_unfit)]
        above = with_parents(dirname(root) for root in runs if root)
        self._take({at: file for at, file in tables.items() if at not in above})

    def _take(self, files: dict[str, MetricFile]) -> None:
        """Each file that is a table makes its folder a run, and one warning tells of the others."""
        fit = {folder: folder for folder, file in files.items() if not file.why_unfit}
        for parent in {_nearest(folder, self._roots) for folder in fit}:
            if parent is not None and self._is_stray(parent):
                del self._roots[parent]
        self._roots |= fit
        unfit = [file for file in files.values() if file.why_unfit and not file.is_console]
        if unfit:
            others = f" (and so for {len(unfit) - 1:,} more files)" * (len(unfit) > 1)
            warn(f"not taken for a run: {unfit[0].why_unfit}{others}", UserWarning)

    def _group_text_logs(self) -> None:
        """Outside an epoch's folder, a .log that lies above other runs is their console output."""
        taken = with_parents(self._roots)
        for path in sorted((path for path in self._sizes if path not in self._stated), key=dirname):
            folder = dirname(path)
            if _nearest(folder, self._roots) is not None:
                continue
            root = self._guessed_root(folder)
            may_be_run = root not in taken or _EPOCH.fullmatch(basename(folder))
            if may_be_run and TextLogs(self._store, [path]).keys():
                self._roots[folder] = root

    def _group_journals(self) -> None:
        """A journal lies at the top of its run, which may have written text or nothing so far."""
        for path in self._sizes:
            if path.endswith(".journal") and _nearest(dirname(path), self._roots) is None:
                self._roots[dirname(path)] = dirname(dirname(path))


def _start_of(file: EventFile) -> Contents:
    contents = Contents(file.store, file.path)
    with contextlib.suppress(FileNotFoundError):  # deleted since it was listed
        for _ in contents.scan(min(file.size, _HEAD), keep=lambda label: False):
            pass
    return contents


def _stem(folder: str) -> str:
    """For train2 this is "train". For a name with no number it is one that no folder has."""
    numbered = _NUMBERED.fullmatch(basename(folder))
    return numbered[1] if numbered else "/"


def _in_words(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _nearest(folder: str, among: Container[str]) -> str | None:
    return next((above for above in ancestors(folder) if above in among), None)
