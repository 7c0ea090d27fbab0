"""Asking every run of a sweep the same thing.

All that visits many runs goes through a `Survey`, which its caller may choose. The commands add a
progress bar, and the board remembers each run's answer for as long as the run does not change.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Protocol, TypeVar

from aiotb.reading.opened import OpenRun

T = TypeVar("T")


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
    """The plain survey. It holds the points of one run at a time."""
    answers = {}
    for name, run in runs.items():
        answers[name] = ask(run)
        run.release()
    return answers


def remembering(
    runs: Mapping[str, OpenRun], what: Hashable, ask: Callable[[OpenRun], T]
) -> dict[str, T]:
    """The survey for `LiveRuns`, which are asked again and again, and bound their own memory."""
    if what is None:
        return {name: ask(run) for name, run in runs.items()}
    return {name: run.remembered(what, partial(ask, run)) for name, run in runs.items()}
