"""Telling of stalls, on the watcher's thread. `format/monitored.py` describes their texts.

A stack shows files, lines and their source, and no variable.
"""

import sys
import threading
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from time import monotonic, time
from types import FrameType
from typing import Any, TypeAlias

from aiotb.format.monitored import Stall
from aiotb.format.secrets import masked
from aiotb.pipeline.monitor.loops import LoopProbe

_Stack: TypeAlias = tuple[tuple[str, int, str], ...]  # file, line and function; outermost first
_Log: TypeAlias = Callable[[str], None]

_DEEPEST = 40  # frames, counted from the innermost
_LONGEST_TEXT = 1 << 16  # bytes
_BYTES_AN_HOUR = 1 << 18
_REPEATS_ALWAYS_TOLD = 8
_SHORT_BLOCK = 1.0  # seconds; one that is over by then takes one text, and not two


class Stalls:
    """The stalls of one kind, one after another. Each begins, may last, and ends."""

    def __init__(self, rank: int, last_step: Callable[[], int | None], log: _Log) -> None:
        self._rank, self._last_step, self._log = rank, last_step, log
        self._allowance = _Allowance()
        self._current: Stall | None = None
        self._is_told = False
        self._tell_after = 0.0  # seconds; the current one is told if it lasts that long
        self._tell_if_over = True  # whether it is told even if it ends before that

    def _begin(self, stall: Stall, tell_after: float = 0, tell_if_over: bool = True) -> None:
        self._current, self._is_told = stall, False
        self._tell_after, self._tell_if_over = tell_after, tell_if_over
        self.last(stall.seconds)

    def last(self, seconds: float) -> None:
        if self._current and not self._is_told and seconds >= self._tell_after:
            self._is_told = self._tell(self._current._replace(seconds=seconds))
            if not self._is_told:
                self._current = None

    def end(self, seconds: float) -> None:
        stall, self._current = self._current, None
        if stall and self._is_told:  # the allowance has covered it
            self._log(stall._replace(seconds=seconds, is_over=True, stack="").text)
        elif stall and (self._tell_if_over or seconds >= self._tell_after):
            self._tell(stall._replace(seconds=seconds, is_over=True))

    def _tell(self, stall: Stall) -> bool:
        text = self._allowance.spend(stall.text)
        if text is not None:
            self._log(text)
        return text is not None


class Blocks(Stalls):
    """The times for which the event loop is blocked."""

    def __init__(self, rank: int, last_step: Callable[[], int | None], log: _Log) -> None:
        super().__init__(rank, last_step, log)
        self._times_seen: Counter[int] = Counter()  # by the hash of a stack
        self._longest: dict[int, float] = defaultdict(float)
        self._place = 0  # the hash of the current one's stack

    def begin(self, loop: LoopProbe, seconds: float) -> None:
        stack = _stack_of_frame(sys._current_frames().get(loop.thread))
        if not stack or stack[-1][0].endswith(("selectors.py", "_io_epoll.py", "_io_kqueue.py")):
            return  # the loop is waiting for work; the whole process must have been paused
        self._place = hash(stack)
        self._times_seen[self._place] += 1
        times, step = self._times_seen[self._place], self._last_step()
        stall = Stall("blocked", self._rank, step, time() - seconds, seconds, times=times)
        stall = stall._replace(stack=_formatted(stack))
        if times <= _REPEATS_ALWAYS_TOLD or times.bit_count() == 1:  # then the 16th, the 32nd...
            self._begin(stall, _SHORT_BLOCK)
        else:  # unless the usual block has become a hang this time
            self._begin(stall, max(_SHORT_BLOCK, 2 * self._longest[self._place]), False)

    def end(self, seconds: float) -> None:
        if self._current:
            self._longest[self._place] = max(seconds, self._longest[self._place])
        super().end(seconds)


class Silences(Stalls):
    """The times for which the program logs nothing."""

    def begin(self, loop: LoopProbe | None, seconds: float) -> None:
        frames = sys._current_frames()
        owners: dict[_Stack, list[str]] = defaultdict(list)
        for thread in threading.enumerate():
            if not thread.name.startswith("aiotb-"):
                stack = _stack_of_frame(frames.get(thread.ident or 0))
                owners[stack].append(f"Thread {thread.name}")
        for name, coroutine in loop.tasks() if loop else ():
            owners[_stack(list(_awaited_frames(coroutine)))].append(f"Task {name}")
        stacks = "\n".join(
            f"{masked(names[0])}{f' and {len(names) - 1} more' if names[1:] else ''}:\n"
            + _formatted(stack)
            for stack, names in owners.items()
        )
        step = self._last_step()
        self._begin(Stall("silent", self._rank, step, time() - seconds, seconds, stack=stacks))


class _Allowance:
    """Bounds the bytes of a storm of stalls. It fills up again, so a hang days later is told."""

    def __init__(self) -> None:
        self._left, self._counted_at = float(_BYTES_AN_HOUR), monotonic()

    def spend(self, text: str) -> str | None:
        """Return the text, cut to the longest that is allowed, or None if too little is left."""
        data, now = text.encode(errors="backslashreplace")[:_LONGEST_TEXT], monotonic()
        earned = (now - self._counted_at) / 3600 * _BYTES_AN_HOUR
        self._left, self._counted_at = min(_BYTES_AN_HOUR, self._left + earned), now
        if len(data) > self._left:
            return None
        self._left -= len(data)
        return data.decode(errors="ignore")


def _stack_of_frame(innermost: FrameType | None) -> _Stack:
    frames = list(traceback.walk_stack(innermost)) if innermost else []
    return _stack([frame for frame, _ in reversed(frames)])


def _awaited_frames(awaited: Any) -> Iterator[FrameType]:
    """A suspended coroutine's frame has no link to its caller's, so follow what each awaits."""
    while awaited is not None:
        frame = getattr(awaited, "cr_frame", None) or getattr(awaited, "gi_frame", None)
        if frame is not None:
            yield frame
        awaited = getattr(awaited, "cr_await", None) or getattr(awaited, "gi_yieldfrom", None)


def _stack(frames: list[FrameType]) -> _Stack:
    return tuple(
        (frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name)
        for frame in frames[-_DEEPEST:]
    )


@lru_cache(maxsize=256)
def _formatted(stack: _Stack) -> str:
    lines = traceback.format_list([traceback.FrameSummary(*place) for place in stack])
    return masked("".join(lines))
