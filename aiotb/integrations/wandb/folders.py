"""Where a run is stored, how its id leads back there, and which process owns it.

A run's folder is named for people. What wandb would know of the run, its id above all, is in its
*description*: a small JSON file in that folder.

One id is one run. The process that opens it while no other has it open *owns* it, and its ending
is the run's status. The others *join* it, as appenders. Processes take turns at opening an id, so
two that come at once neither make two folders nor both become the owner.
"""

import contextlib
import itertools
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from time import monotonic, sleep, time
from typing import NamedTuple

from aiotb.attempts import processes
from aiotb.attempts.journals import HEARTBEAT_INTERVAL, Journal
from aiotb.attempts.labels import LONGEST_LABEL, LONGEST_NOTE, Change, Changes
from aiotb.format.points import is_monitored
from aiotb.integrations.wandb.errors import UsageError
from aiotb.integrations.wandb.settings import Settings
from aiotb.reading.opened import open_run
from aiotb.rewriting.job import rewrite
from aiotb.storage import is_url, naming, store_at

_DESCRIPTION_FILE = "wandb.json"
_DEFAULT_ROOT = "runs"
_SIGNPOSTS = ".wandb-ids"  # in the folder that the program was started in
_MOMENT = re.compile(r"(?P<id>.+)\?_step=(?P<step>\d+)")
_LONGEST_TURN = 30  # seconds, after which the process whose turn it is counts as dead


@dataclass
class Description:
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
        """Store it. What is new in it becomes the run's labels, note, group and job type.

        The rest is not said again, since someone may have changed it with `aiotb label`.
        """
        store = store_at(folder)
        changes = Changes(store)
        blank = Description(self.id, self.project, self.start_time)
        old = (changes.read() and _description_in(folder)) or blank
        store.put(_DESCRIPTION_FILE, json.dumps(asdict(self), indent=2, default=str).encode())
        pairs = (old.notes, self.notes), (old.group, self.group), (old.job_type, self.job_type)
        note, group, job_type = (
            None if was == now else str(now or "")[:LONGEST_NOTE] for was, now in pairs
        )
        had, has = _labels(old.tags), _labels(self.tags)
        change = Change(sorted(has - had), sorted(had - has), note, group, job_type)
        if change != Change([], []):
            changes.add(change)


Label = Description  # as old pickles name it


class Place(NamedTuple):
    folder: Path
    description: Description
    is_resumed: bool = False
    """Whether the run goes on from the config and the steps that are stored there."""
    last_kept: int | None = None
    """The step up to which a rewind or a fork keeps the history."""
    joins: bool = False


def generate_id(length: int = 8) -> str:
    """A new id for a run. It does not depend on the program's random seed."""
    return os.urandom(length).hex()[:length]


@contextlib.contextmanager
def placing(settings: Settings) -> Iterator[Place]:
    """Find the run that the settings name, or else make its folder. Open it within the block."""
    if is_url(settings.root_dir):
        raise UsageError("dir must be a local folder; aiotb.SyncLogger writes to URLs")
    run_id, resume, last_kept = settings.run_id, settings.resume, None
    if settings.resume_from is not None:
        run_id, last_kept = _moment(settings.resume_from, "resume_from")
        resume = "must"
    project = str(settings.project or "uncategorized")
    parent = Path(settings.root_dir or _DEFAULT_ROOT, naming.portable_part(project)).absolute()
    new = _described(Description(str(run_id or generate_id()), project, time()), settings)
    if settings.mode == "disabled":
        yield Place(parent / naming.portable_part(new.id), new)
        return
    parent.mkdir(parents=True, exist_ok=True)
    with _turn(parent / f".{naming.digest(new.id)}.opening"):
        found = None if run_id is None else _find(parent, new.id)
        if found and (resume == "never" or settings.fork_from):
            raise UsageError(f"a new run was asked for, but {found.folder} has the id {new.id!r}")
        if not found and resume == "must":
            raise UsageError(f"cannot resume: no run in {parent} has the id {new.id!r}")
        # wandb's shared mode has settings that say which process decides the status.
        said = settings.x_update_finish_state, settings.x_primary
        decides = next((bool(each) for each in said if each is not None), None)
        is_helper = decides is False
        if found:
            joins = is_helper or _has_an_owner(found.folder, insists=bool(decides))
            is_resumed = bool(resume or joins or settings.mode == "shared")
            description = _described(found.description, settings, keeping=joins)
            place = Place(found.folder, description, is_resumed, last_kept, joins)
            if joins and last_kept is not None:
                raise UsageError(f"cannot rewind {found.folder}: another process has it open")
        elif settings.fork_from is not None:
            place = _fork(parent, new, *_moment(settings.fork_from, "fork_from"))
        else:
            place = Place(_claim_folder(parent, new), new, joins=is_helper)
        if not found:
            place.description.save(place.folder)
        _put_up_signpost(place)
        yield place
        if found:  # new tags follow the opening, since they are about a launch that may start over
            place.description.save(place.folder)


def _moment(text: object, option: str) -> tuple[str, int]:
    match = _MOMENT.fullmatch(str(text))
    if match is None:
        raise UsageError(f'{option} must read "<id>?_step=<step>", not {text!r}')
    return match["id"], int(match["step"])


def _described(known: Description, settings: Settings, keeping: bool = False) -> Description:
    """The description with what the settings say or, if `keeping`, with what it lacked of that."""
    said = {
        "name": settings.run_name and str(settings.run_name),
        "entity": settings.entity,
        "group": settings.run_group,
        "job_type": settings.run_job_type,
        "notes": settings.run_notes,
        "tags": tuple(settings.run_tags or ()),
    }
    kept = {field for field in said if keeping and getattr(known, field)}
    return replace(known, **{field: said[field] for field in said.keys() - kept if said[field]})


def _labels(tags: tuple[str, ...]) -> set[str]:
    return {str(tag).strip()[:LONGEST_LABEL] for tag in tags or ()} - {""}


# Finding a run by its id


def _find(parent: Path, run_id: str) -> Place | None:
    """The newest run with that id: in the project's folder, or else where a signpost points."""
    folders = [file.parent for file in parent.glob(f"*/{_DESCRIPTION_FILE}")]
    with contextlib.suppress(OSError):
        signpost = _signpost(parent, run_id)
        folders.append(Path(os.fsdecode(signpost.read_bytes())))
    described = ((folder, _description_in(folder)) for folder in folders)
    found = [Place(folder, each) for folder, each in described if each and each.id == run_id]
    return max(
        found,
        key=lambda place: (place.folder.parent == parent, place.description.start_time),
        default=None,
    )


def _description_in(folder: Path) -> Description | None:
    try:
        description = Description(**json.loads((folder / _DESCRIPTION_FILE).read_bytes()))
        return replace(description, tags=tuple(description.tags or ()))
    except (OSError, TypeError, ValueError):  # it may be another program's file of that name
        return None


def _put_up_signpost(place: Place) -> None:
    """torchtitan and Hydra give each launch another `dir`, where the id would lead nowhere."""
    if place.folder.parent.parent == _launch_folder() / _DEFAULT_ROOT:
        return
    signpost = _signpost(place.folder.parent, place.description.id)
    with contextlib.suppress(OSError):  # the program's folder may be read-only
        signpost.parent.mkdir(parents=True, exist_ok=True)
        (signpost.parent.parent / ".gitignore").write_text("*\n")
        signpost.write_bytes(os.fsencode(place.folder))


def _signpost(parent: Path, run_id: str) -> Path:
    return _launch_folder() / _SIGNPOSTS / parent.name / naming.portable_part(run_id)


def _launch_folder() -> Path:
    """Where the program was started. Hydra may have moved it to a folder of this launch's own."""
    with contextlib.suppress(KeyError, ValueError):  # Hydra is not imported, or runs no job
        return Path(sys.modules["hydra.utils"].get_original_cwd())
    return Path.cwd()


# Sharing a run


@contextlib.contextmanager
def _turn(lock: Path) -> Iterator[None]:
    """Wait until no other process is in this block. Making a folder is atomic even on NFS."""
    holder, since = None, monotonic()
    while monotonic() - since < _LONGEST_TURN:
        with contextlib.suppress(FileExistsError):
            lock.mkdir()
            break
        with contextlib.suppress(FileNotFoundError):
            if (made := lock.stat().st_mtime_ns) != holder:
                holder, since = made, monotonic()
        sleep(0.02)
    try:
        yield
    finally:
        with contextlib.suppress(FileNotFoundError):
            lock.rmdir()


def _has_an_owner(folder: Path, insists: bool) -> bool:
    """Whether another attempt has the run open.

    Of one on another machine, only its heartbeat is known. It may have been killed since, and this
    process be its successor. So the heartbeat must be the latest that is due, and it does not count
    against a process that `insists` on being the owner.
    """

    def is_live(journal: Journal) -> bool:
        who = journal.beginning.note.beginning
        is_alive = processes.is_alive(processes.Identity(who.machine, who.pid, who.birth))
        if is_alive is None:
            return not insists and time() - journal.last_heartbeat() < 1.5 * HEARTBEAT_INTERVAL
        return is_alive

    latest = [journals[-1] for journals in open_run(folder, missing_ok=True).journals]
    return any(each.has_begun and each.ending() is None and is_live(each) for each in latest)


# Making a run


def _fork(parent: Path, new: Description, source_id: str, step: int) -> Place:
    """Begin a run with a copy of another's history, and with nothing else of that one's."""
    source = _find(parent, source_id)
    if source is None:
        raise UsageError(f"cannot fork: no run in {parent} has the id {source_id!r}")
    folder, stored = _claim_folder(parent, new), open_run(source.folder)
    monitored = [key.name for key in (*stored.keys(), *stored.keys("text")) if is_monitored(key)]
    rewrite(source.folder, folder, to_step=step, drop=monitored)
    for hidden in folder.glob(".*"):  # its attempts, its console and its labels
        shutil.rmtree(hidden) if hidden.is_dir() else hidden.unlink()
    return Place(folder, new, is_resumed=True, last_kept=step)


def _claim_folder(parent: Path, description: Description) -> Path:
    """Make the first free folder. Of the processes that try one name at once, only one gets it."""
    names = _folder_names(description)
    while True:
        folder = parent / naming.portable_part(next(names))
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            return folder


def _folder_names(description: Description) -> Iterator[str]:
    unique = description.id
    if description.name is not None:
        yield description.name
        unique = f"{description.name}-{description.id}"
    yield unique
    yield from (f"{unique}-{number}" for number in itertools.count(2))
