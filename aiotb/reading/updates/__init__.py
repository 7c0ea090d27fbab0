"""What `follow` tells of a run.

`poller.py` reads what the run gains, and decides when a key's restarts must be judged again.
`consumer.py` knows which points have been told, and makes the updates.
"""

from aiotb.reading.updates.consumer import Update
from aiotb.reading.updates.poller import News, Poller

__all__ = ["News", "Poller", "Update"]
