"""Asking every run of a sweep the same thing.

All that visits many runs goes through a `Survey`, which its caller may choose. The commands add a
progress bar, and the board remembers each run's answer for as long as the run does not change.
"""

import contextlib
import threading
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Protocol, TypeVar

from aiotb.reading.opened import OpenRun
from aiotb.storage.threads import overlapped

T = TypeVar("T")

_LARGE_FILE = 1 << 21  # bytes


class Survey(Protocol):
    def __call__(
        self, runs: Mapping[str, OpenRun], what: Hashable, ask: Callable[[OpenRun], T], /
    ) -> dict[str, T]:
        """Each run's answer, in the runs' order. A run that cannot be read may be left out.

        `what` stands for the question: the same files give the same answer to it. It is None if
        the answer may change while the files do not.
        """


def in_turn(
    runs: Mapping[str, OpenRun], what: Hashable, ask: Callable[[OpenRun], T]
) -> dict[str, T]:
    """The plain survey. It frees each run's points once the run has answered.

    On slow storage many runs are asked at once, but only one of those that have a large file.
    """
    turn = threading.Lock()

    def answer_of(run: OpenRun) -> T:
        is_large = max(run.sizes.values(), default=0) > _LARGE_FILE
        with turn if is_large else contextlib.nullcontext():
            answer = ask(run)
            run.release()
        return answer

    return dict(zip(runs, overlapped(answer_of, runs.values()), strict=True))


def remembering(
    runs: Mapping[str, OpenRun], what: Hashable, ask: Callable[[OpenRun], T]
) -> dict[str, T]:
    """The survey for `LiveRuns`, which are asked again and again, and bound their own memory."""
    if what is None:
        answers = overlapped(ask, runs.values())
    else:
        answers = overlapped(lambda run: run.remembered(what, partial(ask, run)), runs.values())
    return dict(zip(runs, answers, strict=True))
