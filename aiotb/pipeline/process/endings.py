"""Working out why a logger is being closed: the work is done, it failed, or it was interrupted.

A `with` block is told of its exception. Without one, there are two more places to look. A `close()`
in an `except` or `finally` clause runs while the exception is being handled. And by the time that
exit hooks run, Python has left an exception that nobody caught in `sys.last_value`.
"""

import signal
import sys
import traceback
from time import time
from typing import Literal, NamedTuple

from aiotb.pipeline.process import lifecycle, sigterm

_EXIT_CODES_OF_SIGNALS = (128 + signal.SIGINT, 128 + signal.SIGTERM)
_ENDS_OF_LOOPS = (StopIteration, StopAsyncIteration)
_WORST_FIRST = ("failed", "interrupted", "finished")


class Ending(NamedTuple):
    status: Literal["finished", "failed", "interrupted"]
    error: str | None
    time: float


class Witness:
    """Made when a logger opens, so that it knows which exceptions and signals are older."""

    def __init__(self) -> None:
        self._older = {_fingerprint(sys.exception()), _fingerprint(_uncaught())}
        self._signals_before = sigterm.received

    def ending(self, leaving_with: BaseException | None, implicitly: bool) -> Ending:
        """The ending of a logger that is being closed now, on this thread."""
        error = self._error_in_sight(implicitly) if leaving_with is None else leaving_with
        status = "finished" if error is None else _status_of(error)
        if status == "finished" and sigterm.received > self._signals_before:
            return Ending("interrupted", None, time())
        if error is None or status == "finished":
            return Ending("finished", None, time())
        return Ending(status, "".join(traceback.format_exception(error)), time())

    def _error_in_sight(self, implicitly: bool) -> BaseException | None:
        if implicitly and not lifecycle.is_exiting:  # the collector runs amid anybody's exceptions
            return None
        for error in (sys.exception(), _uncaught()):
            is_fault = error is not None and not isinstance(error, _ENDS_OF_LOOPS)
            if is_fault and _fingerprint(error) not in self._older:
                return error
        return None


def _uncaught() -> BaseException | None:
    """At a prompt or in a notebook, an uncaught exception ends nothing."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)


def _fingerprint(error: BaseException | None) -> object:
    """What recognises an exception. Keeping the exception itself would keep its frames' tensors."""
    innermost = list(traceback.walk_tb(error.__traceback__))[-1:] if error else []
    return id(error), type(error), *[(frame.f_code, line) for frame, line in innermost]


def _status_of(error: BaseException) -> Literal["finished", "failed", "interrupted"]:
    if isinstance(error, BaseExceptionGroup):
        return min(map(_status_of, error.exceptions), key=_WORST_FIRST.index)
    if _comes_from_sigterm(error):
        return "interrupted"
    if isinstance(error, SystemExit):
        if error.code in _EXIT_CODES_OF_SIGNALS:
            return "interrupted"
        return "finished" if error.code in (None, 0) else "failed"
    # What remains beside `Exception` is Ctrl-C and each event loop's cancellation.
    return "failed" if isinstance(error, Exception) else "interrupted"


def _comes_from_sigterm(error: BaseException) -> bool:
    """Whether the program's own handler raised it, or a framework did in its handler's place."""
    if type(error).__name__ in ("SIGTERMException", "SignalException"):  # Lightning's and torch's
        return True
    handler = getattr(signal.getsignal(signal.SIGTERM), "__code__", None)
    return any(frame.f_code is handler for frame, _ in traceback.walk_tb(error.__traceback__))
