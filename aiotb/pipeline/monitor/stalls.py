"""The texts of `system/stalls`. A stack shows files, lines and their source, and no variable."""

import sys
import textwrap
import threading
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterator
from time import monotonic
from types import FrameType
from typing import Any, TypeAlias

from aiotb.format.secrets import masked
from aiotb.pipeline.monitor.loops import LoopProbe

_Stack: TypeAlias = tuple[tuple[str, int, str], ...]  # file, line and function; outermost first

_DEEPEST = 40  # frames, counted from the innermost
_LONGEST_TEXT = 1 << 16  # bytes
_BYTES_AN_HOUR = 1 << 18
_REPEATS_ALWAYS_TOLD = 8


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


class Stalls:
    """Each method returns the text to log, or None if this stall is to pass untold."""

    def __init__(self) -> None:
        self._for_blocks, self._for_silences = _Allowance(), _Allowance()
        self._times_seen: Counter[int] = Counter()  # by the hash of a stack

    def blocked(self, loop: LoopProbe, seconds: float) -> str | None:
        stack = _stack_of_frame(sys._current_frames().get(loop.thread))
        if not stack or stack[-1][0].endswith(("selectors.py", "_io_epoll.py", "_io_kqueue.py")):
            return None  # the loop is waiting for work; the whole process must have been paused
        self._times_seen[hash(stack)] += 1
        times = self._times_seen[hash(stack)]
        if times > _REPEATS_ALWAYS_TOLD and times.bit_count() > 1:  # then the 16th, the 32nd...
            return None
        again = f" ({times} times so far)" if times > 1 else ""
        title = f"The event loop has been blocked for {seconds:.2f} s{again}."
        return self._for_blocks.spend(f"{title}\n\n{_as_code(_formatted(stack))}")

    def silent(self, loop: LoopProbe | None, seconds: float) -> str | None:
        frames = sys._current_frames()
        owners: dict[_Stack, list[str]] = defaultdict(list)
        for thread in threading.enumerate():
            if not thread.name.startswith("aiotb-"):
                owners[_stack_of_frame(frames.get(thread.ident or 0))].append(
                    f"Thread {thread.name}"
                )
        for name, coroutine in loop.tasks() if loop else ():
            owners[_stack_of_coroutine(coroutine)].append(f"Task {name}")
        parts = [
            f"{names[0]}{f' and {len(names) - 1} more' if names[1:] else ''}:\n{_formatted(stack)}"
            for stack, names in owners.items()
        ]
        title = f"The program has logged nothing for {seconds:.0f} s."
        return self._for_silences.spend(f"{title}\n\n" + _as_code("\n".join(parts)))


def _stack_of_frame(innermost: FrameType | None) -> _Stack:
    frames = list(traceback.walk_stack(innermost)) if innermost else []
    return _stack([frame for frame, _ in reversed(frames)])


def _stack_of_coroutine(outermost: Any) -> _Stack:
    return _stack(list(_awaited_frames(outermost)))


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


def _formatted(stack: _Stack) -> str:
    lines = traceback.format_list([traceback.FrameSummary(*place) for place in stack])
    return masked("".join(lines))


def _as_code(text: str) -> str:
    """Markdown leaves indented lines as they are."""
    return textwrap.indent(text, "    ")
