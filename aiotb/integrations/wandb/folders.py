"""Where a run is stored, and how its id leads back there.

A run's folder is named for people. What wandb would know of the run, its id above all, is in the
*label*: a small JSON file in that folder.
"""

import itertools
import json
import os
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from time import time
from typing import NamedTuple

from aiotb.integrations.wandb.errors import UsageError
from aiotb.integrations.wandb.settings import Settings
from aiotb.storage import is_url, naming, store_at

_LABEL_FILE = "wandb.json"
_MOMENT = re.compile(r"(?P<id>.+)\?_step=(?P<step>\d+)")


@dataclass
class Label:
    id: str
    project: str
    start_time: float
    name: str | None = None
    entity: str | None = None
    group: str | None = None
    job_type: str | None = None
    notes: str | None = None
    tags: tuple[str, ...] = ()

    def save(self, folder: Path) -> None:
        store_at(folder).put(_LABEL_FILE, json.dumps(asdict(self), indent=2, default=str).encode())


class Place(NamedTuple):
    folder: Path
    label: Label
    is_resumed: bool = False
    rewind_to: int | None = None


def generate_id(length: int = 8) -> str:
    """A new id for a run. It does not depend on the program's random seed."""
    return os.urandom(length).hex()[:length]


def place_run(settings: Settings) -> Place:
    """Find the run that the settings resume, or else make the folder of a new one."""
    if is_url(settings.root_dir):
        raise UsageError("dir must be a local folder; aiotb.SyncLogger writes to URLs")
    run_id, resume, rewind_to = settings.run_id, settings.resume, None
    if settings.resume_from is not None:
        run_id, rewind_to = _moment(settings.resume_from)
        resume = "must"
    project = str(settings.project or "uncategorized")
    parent = Path(settings.root_dir or "runs", naming.portable_part(project)).absolute()
    new = Label(str(run_id or generate_id()), project, time())
    if settings.mode == "disabled":
        return Place(parent / naming.portable_part(new.id), _described(new, settings))

    earlier = _to_resume(parent, run_id, resume, settings.mode)
    if earlier is not None:
        place = Place(earlier.folder, _described(earlier.label, settings), True, rewind_to)
    else:
        label = _described(new, settings)
        place = Place(_claim_folder(parent, label), label)
    place.label.save(place.folder)
    return place


def _moment(text: str) -> tuple[str, int]:
    match = _MOMENT.fullmatch(text)
    if match is None:
        raise UsageError(f'resume_from must read "<id>?_step=<step>", not {text!r}')
    return match["id"], int(match["step"])


def _described(label: Label, settings: Settings) -> Label:
    """The label, with what the settings say about the run."""
    said = {
        "name": settings.run_name and str(settings.run_name),
        "entity": settings.entity,
        "group": settings.run_group,
        "job_type": settings.run_job_type,
        "notes": settings.run_notes,
        "tags": tuple(settings.run_tags or label.tags),
    }
    return replace(label, **{field: value for field, value in said.items() if value})


def _to_resume(parent: Path, run_id: object, resume: object, mode: str | None) -> Place | None:
    """The stored run that `resume` asks for, if any. Processes that share a run all ask for it."""
    if run_id is None or not (resume or mode == "shared"):
        found = []
    else:
        found = [place for place in _stored(parent) if place.label.id == str(run_id)]
    if found and resume == "never":
        raise UsageError(f'resume="never", but {found[0].folder} has the id {run_id!r}')
    if not found and resume == "must":
        raise UsageError(f"cannot resume: no run in {parent} has the id {run_id!r}")
    return max(found, key=lambda place: place.label.start_time, default=None)


def _stored(parent: Path) -> Iterator[Place]:
    for file in parent.glob(f"*/{_LABEL_FILE}"):
        try:
            label = Label(**json.loads(file.read_bytes()))
        except (TypeError, ValueError):
            continue  # another program's file of that name
        yield Place(file.parent, label)


def _claim_folder(parent: Path, label: Label) -> Path:
    """Make the first free folder. Of the processes that try one name at once, only one gets it."""
    parent.mkdir(parents=True, exist_ok=True)
    names = _folder_names(label)
    while True:
        folder = parent / naming.portable_part(next(names))
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder


def _folder_names(label: Label) -> Iterator[str]:
    unique = label.id
    if label.name is not None:
        yield label.name
        unique = f"{label.name}-{label.id}"
    yield unique
    yield from (f"{unique}-{number}" for number in itertools.count(2))
