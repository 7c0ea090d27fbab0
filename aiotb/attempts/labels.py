"""What people say about a run: its labels and its note, and the group and job type of wandb's.

Each change is a small hidden file of its own at the top of the run, and no file is ever replaced.
So any number of people may label a run at once, in a bucket too, while its loggers go on writing.
A file's name has a number above all that its writer found, and the changes apply in that order:

    .000001.5f3a9c01.label                 {"add": ["baseline"], "note": "no warm-up", "time": ...}
    .000002.e07b2d44.label                 {"remove": ["baseline"], "time": ...}
    .000003.91c0aa7e.0c5d7e21b3f4.label    of one file in this folder, by the digest of its name
"""

import json
import os
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from posixpath import basename
from time import time
from typing import NamedTuple

from aiotb.errors import DamageWarning
from aiotb.messages import warn
from aiotb.storage import Store, naming
from aiotb.storage.store import METRIC_FILES

LONGEST_LABEL, LONGEST_NOTE = 1_000, 100_000  # characters

_FILE = re.compile(r"\.(?P<number>\d{1,18})\.[0-9a-f]{8}(?P<owner>\.[0-9a-f]{12}|)\.label")


class Labelling(NamedTuple):
    """What has been said about a run so far."""

    labels: tuple[str, ...] = ()  # sorted
    note: str | None = None
    group: str | None = None
    job_type: str | None = None


class Change(NamedTuple):
    """For each of the three texts, None leaves it as it is, and "" clears it."""

    add: Sequence[str] = ()
    remove: Sequence[str] = ()
    note: str | None = None
    group: str | None = None
    job_type: str | None = None
    time: float = 0
    """When it was made. In a folder that is used twice, this says which experiment it is about."""


class Changes:
    """The changes of the run at `store`, which is a folder or, with `is_file`, a single file."""

    def __init__(self, store: Store, *, is_file: bool = False) -> None:
        name = basename(store.location.replace(os.sep, "/"))
        self._folder = store.parent() if is_file else store
        # A folder with a `metrics.csv` is the same run as that file, so the two share their labels.
        is_apart = is_file and name.lower() not in METRIC_FILES
        self._owner = f".{naming.digest(name)}" if is_apart else ""

    def add(self, change: Change) -> None:
        """Store one more. `TypeError` or `ValueError` if it is not made of fit texts."""
        content = checked(change)._replace(time=change.time or time())._asdict()
        number = 1 + max((number for number, _ in self._numbered(None)), default=0)
        name = f".{number:06}.{os.urandom(4).hex()}{self._owner}.label"
        self._folder.put(name, json.dumps(content).encode())

    def read(self, listed: Iterable[str] | None = None) -> list[Change]:
        """Oldest first. `listed` are the paths in the folder, if the caller has them already."""
        changes = []
        for _, files in groupby(self._numbered(listed), key=lambda file: file[0]):
            at_once = [change for _, name in files if (change := self._read(name))]
            # Neither writer saw the other's note, so neither meant to replace it.
            note = "\n".join(dict.fromkeys(change.note for change in at_once if change.note))
            changes += [each._replace(note=note) if each.note else each for each in at_once]
        return changes

    def _numbered(self, listed: Iterable[str] | None) -> list[tuple[int, str]]:
        names = self._folder.names("") if listed is None else listed
        found = filter(None, (_FILE.fullmatch(name) for name in names if name.endswith(".label")))
        own = (match for match in found if match["owner"] == self._owner)
        return sorted((int(match["number"]), match[0]) for match in own)

    def _read(self, name: str) -> Change | None:
        try:
            said = dict(json.loads(self._folder.read(name)))
            return checked(Change(**{key: said[key] for key in Change()._asdict() if key in said}))
        except FileNotFoundError:  # deleted since it was listed
            return None
        except (PermissionError, ValueError, TypeError, RecursionError) as error:
            warn(f"{self._folder.describe(name)} is passed over: {error}", DamageWarning)
            return None


def applied(changes: Iterable[Change], to: Labelling) -> Labelling:
    """`to` is what the run's own tool says of it, such as the tags in a folder of wandb's."""
    labels, note, group, job_type = {*to.labels}, to.note, to.group, to.job_type
    for change in changes:
        labels = labels.difference(change.remove).union(change.add)
        note = note if change.note is None else change.note
        group = group if change.group is None else change.group
        job_type = job_type if change.job_type is None else change.job_type
    return Labelling(tuple(sorted(labels)), note or None, group or None, job_type or None)


def checked(change: Change) -> Change:
    """The change, with no space around its labels. Raises `TypeError` or `ValueError`."""
    if isinstance(change.add, str) or isinstance(change.remove, str):
        raise TypeError("the labels of a change must be in a list")
    add, remove = ([_label(each) for each in given] for given in (change.add, change.remove))
    if both := {*add} & {*remove}:
        raise ValueError(f"the label {min(both)!r} is both added and removed")
    texts = {"note": change.note, "group": change.group, "job type": change.job_type}
    for what, text in texts.items():
        if text is not None:
            _check_text(text, what, LONGEST_NOTE)
    return change._replace(add=add, remove=remove, time=float(change.time))


def _label(text: str) -> str:
    _check_text(text, "label", LONGEST_LABEL)
    if not text.strip():
        raise ValueError("a label cannot be empty")
    return text.strip()


def _check_text(text: object, what: str, longest: int) -> None:
    if not isinstance(text, str):
        raise TypeError(f"a {what} must be a str, not {type(text).__name__}")
    if len(text) > longest:
        raise ValueError(f"a {what} may have {longest:,} characters, and this has {len(text):,}")
