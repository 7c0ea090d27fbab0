"""Which metric file speaks for a folder. Judged by names and sizes alone."""

import re
from collections import defaultdict
from posixpath import basename, dirname

from aiotb.storage.store import METRIC_FILES, Store

_TRAINER_STATE = "trainer_state.json"
_CHECKPOINT = re.compile(r"checkpoint-(\d{1,18})")
_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl")


def is_metric_file(path: str) -> bool:
    """Whether a file has the name that one of the known tools gives its metrics."""
    return _name(path) in METRIC_FILES


def is_named_directly(store: Store) -> bool:
    """Whether a store that is one file is a metric file. There, any name will do."""
    name = _name(store.location)
    return name.endswith(_SUFFIXES) and "tfevents" not in name


def by_run(sizes: dict[str, int]) -> dict[str, str]:
    """For each folder that has metric files, the one to read.

    The Trainer's checkpoint-<n> folders speak for their parent, and the highest for them all.
    """
    candidates: dict[str, list[str]] = defaultdict(list)
    checkpoints = []
    for path in filter(is_metric_file, sizes):
        folder = dirname(path)
        checkpoint = _CHECKPOINT.fullmatch(basename(folder))
        if checkpoint and _name(path) == _TRAINER_STATE:
            checkpoints.append((int(checkpoint[1]), dirname(folder), path))
        elif not checkpoint:
            candidates[folder].append(path)
    highest = {parent: path for _, parent, path in sorted(checkpoints)}
    for parent, path in highest.items():
        candidates[parent].append(path)

    def preference(path: str) -> tuple[int, int]:
        """The Trainer's history only grows, so of two states the larger is the later."""
        return METRIC_FILES.index(_name(path)), -sizes[path]

    return {folder: min(paths, key=preference) for folder, paths in candidates.items()}


def _name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2].lower()
