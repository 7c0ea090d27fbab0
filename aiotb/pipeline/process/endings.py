"""Working out why a logger is being closed: the work is done, it failed, or a signal ended it.

A `with` block is told of its exception. Without one, there are three more places to look. A
`close()` in an `except` or `finally` clause runs while the exception is being handled. By the time
that exit hooks run, Python has left an exception that nobody caught in `sys.last_value`. And of
`sys.exit(1)`, with which Hydra ends every crash, Python keeps no trace, so that call is wrapped.
"""

import _sitebuiltins
import dis
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from time import time
from types import FrameType
from typing import Any, Literal, NamedTuple, TypeAlias

from aiotb.attempts import stacks
from aiotb.pipeline.process import lifecycle, sigterm
from aiotb.pipeline.process.wrapping import Wrapping

_Status: TypeAlias = Literal["finished", "failed", "interrupted", "killed"]

_EXIT_CODES_OF_SIGNALS = (128 + signal.SIGINT, 128 + signal.SIGTERM)
_ENDS_OF_LOOPS = (StopIteration, StopAsyncIteration)
_WORST_FIRST = ("failed", "interrupted", "finished")


class Ending(NamedTuple):
    status: _Status
    error: str | None
    time: float
    signal: str | None = None


class _Reason(NamedTuple):
    """What an exception says about the ending. Keeping it would keep its frames' tensors."""

    status: _Status = "finished"
    error: str | None = None
    is_bare_exit: bool = False

    @staticmethod
    def of(error: BaseException) -> "_Reason":
        status, is_exit = _status_of(error), isinstance(error, SystemExit)
        if status == "finished":
            return _Reason()
        told = (error.__context__ or error) if is_exit and status == "failed" else error
        return _Reason(status, "".join(traceback.format_exception(told)), is_exit and told is error)


class _Exit(NamedTuple):
    """A call of `sys.exit`, which the program may yet catch."""

    reason: _Reason
    code: int
    root: FrameType
    """The program's outermost frame on the main thread."""
    position: int
    """The instruction that this frame was at."""

    def has_ended_the_program(self) -> bool:
        """Whether that frame is over, having stopped there or in a `finally` clause."""
        running = sys._current_frames().get(threading.main_thread().ident or 0)
        if running is not None and _root_of(running) is self.root:
            return False
        last = dis.opname[self.root.f_code.co_code[self.root.f_lasti]]
        return self.root.f_lasti == self.position or last == "RERAISE"


_last_exit: _Exit | None = None


class Witness:
    """Made when a logger opens, so that it knows which exceptions and signals are older."""

    def __init__(self) -> None:
        sigterm.catch_up()
        self._older = {_fingerprint(sys.exception()), _fingerprint(_uncaught())}
        self._signals_before, self._exit_before = sigterm.received, _last_exit
        self._thread = threading.get_ident()

    def ending(self, leaving_with: BaseException | None, implicitly: bool) -> Ending:
        """The ending of a logger that is being closed now, on this thread."""
        sigterm.catch_up()
        if sigterm.last_stacks is not None:
            return Ending("killed", self._stacks_at_sigterm(), time(), "SIGTERM")
        reason = self._reason(implicitly) if leaving_with is None else _Reason.of(leaving_with)
        is_preempted = sigterm.received > self._signals_before
        if is_preempted and (reason.status != "failed" or reason.is_bare_exit):
            return Ending("interrupted", reason.error, time(), "SIGTERM")
        return Ending(reason.status, reason.error, time())

    def _reason(self, implicitly: bool) -> _Reason:
        is_collected = implicitly and not lifecycle.is_exiting  # amid anybody's exceptions
        for error in () if is_collected else (sys.exception(), _uncaught()):
            is_fault = error is not None and not isinstance(error, _ENDS_OF_LOOPS)
            if error is not None and is_fault and _fingerprint(error) not in self._older:
                return _Reason.of(error)
        last = None if _last_exit is self._exit_before else _last_exit
        if lifecycle.is_exiting and (code := _exit_code_of_child()):
            return last.reason if last and last.code == code else _Reason.of(SystemExit(code))
        return last.reason if last and last.has_ended_the_program() else _Reason()

    def _stacks_at_sigterm(self) -> str:
        """The main thread's stack and then, if another one made the logger, that one's."""
        titles = {threading.main_thread().ident: "Stack"}
        titles.setdefault(self._thread, "Stack of the thread that made the logger")
        found = sigterm.last_stacks or {}
        texts = {
            title: "".join(found[who].format()) for who, title in titles.items() if who in found
        }
        return stacks.at_signal("SIGTERM", texts)


def watch_exits() -> None:
    """Note the calls of `sys.exit` and of `exit`, until the last writer has ended."""
    for wrapping in _WRAPPINGS:
        wrapping.apply()


def _stop_watching_exits(_: object = None) -> None:
    if not lifecycle.writers():
        for wrapping in _WRAPPINGS:
            wrapping.undo()


def _noting_the_exit(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    global _last_exit
    __tracebackhide__ = True  # for pytest
    try:
        return original(*arguments, **keywords)
    except SystemExit as error:
        if threading.current_thread() is threading.main_thread():
            root, reason = _root_of(sys._getframe()), _Reason.of(error)
            if reason.is_bare_exit:  # it has yet to pass through the program's frames
                frames = "".join(traceback.format_stack(sys._getframe(2)))
                last_line = "".join(traceback.format_exception_only(error))
                text = f"Traceback (most recent call last):\n{frames}{last_line}"
                reason = reason._replace(error=text)
            _last_exit = _Exit(reason, _exit_code_of(error), root, root.f_lasti)
        raise


def _root_of(frame: FrameType) -> FrameType:
    """`python -m` puts frames of `runpy` around the program, and those never move."""
    frames = [each for each, _ in traceback.walk_stack(frame)]
    return next((each for each in frames[::-1] if each.f_globals.get("__name__") != "runpy"), frame)


def _exit_code_of(error: SystemExit) -> int:
    """Python prints any other object than these, and exits with 1."""
    return (error.code or 0) if isinstance(error.code, int | None) else 1


def _exit_code_of_child() -> int | None:
    """The code that a forked child of `multiprocessing` is leaving with. Ask in an exit hook.

    Since Python 3.12.4, the child has dropped its exception by then.
    """
    for frame, _ in traceback.walk_stack(sys._getframe()):
        package, _, module = str(frame.f_globals.get("__name__")).partition(".")
        if package == "multiprocessing" and module != "util":
            return frame.f_locals.get("code") if module in ("popen_fork", "forkserver") else None
    return None


def _uncaught() -> BaseException | None:
    """At a prompt or in a notebook, an uncaught exception ends nothing."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)


def _fingerprint(error: BaseException | None) -> object:
    """What recognises an exception."""
    innermost = list(traceback.walk_tb(error.__traceback__))[-1:] if error else []
    return id(error), type(error), *[(frame.f_code, line) for frame, line in innermost]


def _status_of(error: BaseException) -> _Status:
    if isinstance(error, BaseExceptionGroup):
        return min(map(_status_of, error.exceptions), key=_WORST_FIRST.index)
    if _comes_from_sigterm(error):
        return "interrupted"
    if isinstance(error, SystemExit):
        if _exit_code_of(error) in _EXIT_CODES_OF_SIGNALS:
            return "interrupted"
        return "failed" if _exit_code_of(error) else "finished"
    # What remains beside `Exception` is Ctrl-C and each event loop's cancellation.
    return "failed" if isinstance(error, Exception) else "interrupted"


def _comes_from_sigterm(error: BaseException) -> bool:
    """Whether the program's own handler raised it, or a framework did in its handler's place."""
    if type(error).__name__ in ("SIGTERMException", "SignalException"):  # Lightning's and torch's
        return True
    handler = getattr(signal.getsignal(signal.SIGTERM), "__code__", None)
    return any(frame.f_code is handler for frame, _ in traceback.walk_tb(error.__traceback__))


_WRAPPINGS = (
    Wrapping(sys, "exit", _noting_the_exit),
    Wrapping(_sitebuiltins.Quitter, "__call__", _noting_the_exit),
)
lifecycle.when_a_writer_ends.append(_stop_watching_exits)
lifecycle.first_in_a_child.append(_stop_watching_exits)
