"""The warning that a folder of runs has grown too large for stock TensorBoard.

TensorBoard lists each directory with event files as a run, and above 500 it selects none. No single
logger sees that coming, so each one glances at the folders beside its own, on the writer's thread.

The glance must stay cheap wherever the run lies, even in /tmp or a home directory. It lists the
parent alone and gives up on a huge one. It looks into the neighbours only if they are numerous
enough to matter, and counts one only if it has this run's directories.
"""

import contextlib
import os
from itertools import islice

from aiotb.messages import log
from aiotb.storage.local import LocalStore
from aiotb.writing.directories import Directories

_MOST_SELECTED = 500
_LARGEST_PARENT = 2000  # entries
_SAMPLE = 4  # directories that a neighbour must share

_warned_of: set[str] = set()  # the folders that this process has spoken of


class Crowding:
    def __init__(self, run: Directories) -> None:
        setup = run.setup
        self._run, self._store, self._layout = run, setup.store, setup.options.layout
        # In a bucket, each look would be a request.
        is_on_disk = isinstance(setup.store, LocalStore) and setup.store.appendable
        self._is_concerned = is_on_disk and not (setup.is_copy or setup.options.rank)
        self._seen = 0  # how many directories the run had at the last look

    def look(self, is_last: bool) -> None:
        """Warn if the runs beside this one, times its directories, are too many.

        Looking only when the run has doubled, and at its end, keeps the number of looks small.
        """
        if not (is_last or len(self._run.open) > 2 * self._seen):
            return
        directories = [directory.name for directory in self._run.open.values()]
        self._seen = len(directories)
        parent = os.path.dirname(self._store.location)
        if not (self._is_concerned and directories) or parent in _warned_of:
            return
        enough = max(2, _MOST_SELECTED // len(directories) + 1)
        neighbours = _folders_in(parent)
        if len(neighbours) < enough:
            return
        sample = sorted(directories)[:: max(1, len(directories) // _SAMPLE)][:_SAMPLE]
        alike = (run for run in neighbours if all(_has_events(run, each) for each in sample))
        if len(list(islice(alike, enough))) == enough and parent not in _warned_of:
            _warned_of.add(parent)
            advice = ', or log with layout="split"' if self._layout == "key" else ""
            log.warning(
                "%s holds %d or more runs of %d directories. Stock TensorBoard takes each "
                "directory for a run, and opens blank above %d. Look at them with `aiotb board`%s.",
                *(parent, enough, len(directories), _MOST_SELECTED, advice),
            )


def _folders_in(parent: str) -> list[str]:
    """Empty if the parent is too large to be a folder of runs or cannot be listed."""
    with contextlib.suppress(OSError), os.scandir(parent) as listing:
        entries = list(islice(listing, _LARGEST_PARENT + 1))
        if len(entries) <= _LARGEST_PARENT:
            return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return []


def _has_events(run: str, directory: str) -> bool:
    place = os.path.join(run, directory)
    with contextlib.suppress(OSError, ValueError), os.scandir(place) as listing:
        return any("tfevents" in entry.name for entry in islice(listing, 100))
    return False
