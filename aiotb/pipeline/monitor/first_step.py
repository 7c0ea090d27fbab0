"""Where the monitor's steps go on from, after a resume."""

from aiotb.format.points import Key, is_monitored
from aiotb.reading.contents import Contents
from aiotb.reading.event_file import EventFile
from aiotb.reading.listing import Listing, event_files, root_of
from aiotb.storage import Store

# Whatever the monitor logs at a step, it logs one of these too.
_KEYS = [Key(f"system/{name}") for name in ("rss_bytes", "loop_lag", "stalls")]
_FIRST_WINDOW = 1 << 14  # bytes


def first_step(store: Store, rank: int) -> int:
    """One more than the last that this rank's earlier monitors logged, read from files' ends."""
    try:
        listing = Listing(file for file in event_files(store, store.walk()) if not root_of(file))
    except FileNotFoundError:
        return 0
    last_steps: dict[EventFile, int] = {}
    for key in _KEYS:
        for file in reversed(listing.candidates(key)):
            if file.hinted_rank == rank and file not in last_steps:
                last_steps[file] = _last_step(file)
            if last_steps.get(file, -1) >= 0:
                break
    return 1 + max(last_steps.values(), default=-1)


def _last_step(file: EventFile) -> int:
    """-1 if the file holds nothing of the monitor's."""
    window = _FIRST_WINDOW
    while True:
        contents = Contents(file.store, file.path, max(0, file.size - window))
        blocks = contents.scan(file.size, lambda label: is_monitored(Key(label[0])))
        steps = [int(points.steps.max()) for block in blocks for points in block.values()]
        if steps or window >= file.size:
            return max(steps, default=-1)
        window *= 16
