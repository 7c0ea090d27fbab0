"""SIGTERM: write first, and then let the signal do what it would have done without aiotb.

While any logger wants it, a hook hears the signal, and a thread acts on it. How depends on what
the program has set, so `_Watch.arrange` decides anew whenever that changes:

| The program has | The hook | What follows |
|---|---|---|
| No handler | Holds the signal | The loggers are closed, and the signal is raised again |
| A handler in Python | Passes it on | A flush, for which the handler waits a second at most |
| One that it set later | Passes it on | A flush, for which nothing waits |
| One from C, or `SIG_IGN` | Is not placed | Nothing |

A handler is made to wait by wrapping it, which only the main thread can do. For a logger that was
made on another thread, the hook holds the signal instead, and sends it again after the flush.

The program runs on while the signal is held. So whoever opens or closes a logger calls `catch_up`,
which does not return in a process that is to die: its exit status must be the signal's.

Nothing takes the lock once the interpreter is finalizing, which may stop the thread that holds it.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import atexit
import contextlib
import faulthandler
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from enum import Enum, auto
from signal import SIGTERM
from time import sleep
from types import FrameType
from typing import Any, NoReturn

from aiotb.pipeline.process import hook, lifecycle, signals
from aiotb.pipeline.process.wrapping import Wrapping
from aiotb.storage.threads import RealLock, RealThread, on_own_thread

_LONGEST_DELAY = 0.9  # seconds, of the program's handler
_LOOK_EVERY = 1.0  # seconds, for what does not wake the thread

received = 0
"""It grows whenever the program gets the signal and lives on."""
last_stacks: dict[int, traceback.StackSummary] | None = None
"""Set once the process is to die of the signal: where each thread was, by its identifier."""

_get_handler, _set_handler = _signal.getsignal, _signal.signal  # as they are without a wrapper
_lock = RealLock()
_users: dict[object, float] = {}  # each one's `close_timeout`
_watch: "_Watch | None" = None
_draining_thread: int | None = None
_inherited_handler: object = None
_forking = threading.local()


class _Plan(Enum):
    DIE = auto()
    EXIT = auto()  # as a `DataLoader` worker's own handler does, or its parent reports a crash
    FLUSH = auto()
    FLUSH_AND_SEND_AGAIN = auto()
    FLUSH_AND_IGNORE = auto()  # as the system does for process 1 of a container


class _Delayed:
    """The program's handler, behind a flush. The program is never shown this."""

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        global received
        received += 1
        lifecycle.flush(within=_LONGEST_DELAY)  # the program may go on, so the loggers stay open
        self.handler(number, frame)


class _Watch:
    """The hook and its thread. Call its methods with the lock held."""

    def __init__(self) -> None:
        self.hook = hook.Hook()
        self.thread = RealThread(self._work, "aiotb-sigterm")
        self.earlier_handler: Any = None
        """The program's handler as of the latest logger's opening."""
        self.due: _Plan | None = None
        self._plan = _Plan.FLUSH

    def arrange(self) -> None:
        self.listen()
        self.hook.lift()
        handler = _plain(_get_handler(SIGTERM))
        if hook.is_faulthandlers() or signals.handler_of(SIGTERM) == signal.SIG_IGN:
            return
        if signals.handler_of(SIGTERM) == signal.SIG_DFL:
            self._plan = _Plan.FLUSH_AND_IGNORE if os.getpid() == 1 else _Plan.DIE
        elif _is_data_loaders_worker() and (handler is _inherited_handler or not callable(handler)):
            self._plan = _Plan.EXIT
        elif not callable(handler):
            return
        elif handler is not self.earlier_handler or _swap_handler(_Delayed(handler)):
            self._plan = _Plan.FLUSH
        else:
            is_delayed = isinstance(_get_handler(SIGTERM), _Delayed)
            self._plan = _Plan.FLUSH if is_delayed else _Plan.FLUSH_AND_SEND_AGAIN
        self.hook.place(passes_on=self._plan is _Plan.FLUSH)

    def listen(self) -> None:
        """Note a signal that has come, and what is due for it. This is safe on any thread."""
        global received, last_stacks
        if not self.hook.has_heard() or last_stacks is not None:
            return
        self.due = _Plan.FLUSH if self.hook.is_displaced else self._plan
        if self.due in (_Plan.DIE, _Plan.EXIT):
            last_stacks = {ident: _stack(frame) for ident, frame in sys._current_frames().items()}
        elif self.due is not _Plan.FLUSH_AND_IGNORE:
            received += 1

    def end_if_unused(self) -> None:
        """A hook that was displaced stays, since C code may yet put it back and rely on it."""
        global _watch
        self.listen()
        if _watch is self and not (_users or self.hook.is_displaced or last_stacks):
            self.hook.lift()
            _watch = None
            self.undo()

    def undo(self) -> None:
        self.hook.lift()
        self.hook.stop_waiting()
        handler = _get_handler(SIGTERM)
        if isinstance(handler, _Delayed) and not _swap_handler(handler.handler):
            return  # off the main thread it has to stay, and so must the wrappings that hide it
        for wrapping in _WRAPPINGS:
            wrapping.undo()

    def _work(self) -> None:
        is_in_use = True
        while is_in_use:
            with contextlib.suppress(MemoryError):  # without this thread, the signal does nothing
                self.hook.wait(_LOOK_EVERY)
                with _lock:
                    self.end_if_unused()
                    is_in_use = _watch is self
                    if is_in_use:
                        self._follow_c_code()
                _act(self)
        self.hook.close()

    def _follow_c_code(self) -> None:
        if self.hook.is_displaced:
            self.hook.stay_displaced()
        elif signals.handler_of(SIGTERM) == signal.SIG_DFL:  # it has set the default again
            self.arrange()


def watch(user: object, close_timeout: float) -> None:
    """Keep SIGTERM from costing any points, until `unwatch`. Any thread may call both."""
    global _watch
    if not signals.ARE_AVAILABLE or user in _users:
        return
    with _lock:
        _users[user] = close_timeout
        if _watch is None and not _start():
            return
        assert _watch is not None
        handler = _plain(_get_handler(SIGTERM))
        is_as_it_was = handler is _watch.earlier_handler and _watch.hook.is_in_place
        if not (is_as_it_was or _watch.hook.is_displaced):
            _watch.earlier_handler = handler
            _watch.arrange()


def unwatch(user: object) -> None:
    with _lock:
        ending = _watch
        if _users.pop(user, None) is None or ending is None:
            return
        ending.end_if_unused()
    _act(ending)
    if ending is not _watch and not on_own_thread():
        with contextlib.suppress(RuntimeError):  # this is a finalizer on that very thread
            ending.thread.join(2 * _LONGEST_DELAY)


def catch_up() -> None:
    """Act on a signal that the hook's thread has not yet had the time to see."""
    if _watch is not None and not sys.is_finalizing():
        with _lock:
            if current := _watch:
                current.listen()
        if current:
            _act(current)


def _start() -> bool:
    """False if the process has no descriptor or no thread to spare, as it has not at exit."""
    global _watch
    try:
        _watch = _Watch()
        _watch.thread.start()
    except (OSError, RuntimeError):
        if _watch is not None:
            _watch.undo()
            _watch.hook.close()
        _watch = None
        return False
    for wrapping in _WRAPPINGS:
        wrapping.apply()
    return True


def _act(current: _Watch) -> None:
    if on_own_thread() or _thread.get_ident() == _draining_thread:  # the drain waits for these
        return
    with _lock:
        plan, current.due = current.due, None
    if plan in (_Plan.DIE, _Plan.EXIT):
        _die(plan)
    while last_stacks is not None:  # another thread is ending the process
        sleep(_LOOK_EVERY)
    if plan is _Plan.FLUSH_AND_SEND_AGAIN:
        lifecycle.flush(within=_LONGEST_DELAY)
        with _lock:
            current.earlier_handler = None
            if current is _watch:
                current.arrange()
        os.kill(os.getpid(), SIGTERM)
    elif plan is not None:
        lifecycle.flush(within=0)


def _die(plan: _Plan) -> NoReturn:
    """The drain has a thread of its own, so that no lock which it meets can prevent the death."""
    try:
        longest = max(_users.values(), default=0) + 1
        thread = RealThread(_drain, "aiotb-drain")
        try:
            thread.start()
        except RuntimeError:
            _drain()
        else:
            thread.join(longest)
    finally:
        if plan is _Plan.EXIT:
            os._exit(0)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [SIGTERM])
        while True:  # a second signal that is being handled just now puts the hook back
            signals.set_action(SIGTERM, signals.default_action())
            _signal.raise_signal(SIGTERM)


def _drain() -> None:
    global _draining_thread
    _draining_thread = _thread.get_ident()
    lifecycle.drain(together=True)


def _stack(innermost: FrameType) -> traceback.StackSummary:
    """Without the frames of the hooks themselves, which may be what has seen the signal."""
    frames = traceback.walk_stack(innermost)
    shown = (each for each in frames if each[0].f_globals.get("__package__") != __package__)
    stack = traceback.StackSummary.extract(shown, lookup_lines=False)
    stack.reverse()
    return stack


def _is_data_loaders_worker() -> bool:
    get_worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return get_worker_info is not None and get_worker_info() is not None


# The program's own handlers


def _plain(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _Delayed) else handler


def _swap_handler(handler: object) -> bool:
    """Change what Python calls, and nothing in C. False if this is not the main thread."""
    with contextlib.suppress(ValueError), signals.kept(SIGTERM):
        _set_handler(SIGTERM, handler)
        return True
    return False


def _stepping_aside(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Let the program change the signal's handling as if there were no hook."""
    if (arguments[0] if arguments else keywords.get("signum")) != SIGTERM or sys.is_finalizing():
        return original(*arguments, **keywords)
    catch_up()
    with _lock:
        current = _watch
        if current:
            current.hook.lift()
        try:
            return _plain(original(*arguments, **keywords))
        finally:
            if current and current is _watch:
                current.arrange()


def _catching_up(original: Callable[..., Any], *arguments: Any) -> Any:
    """These calls do not return in a program that dies of the signal, and it may rely on that."""
    result = original(*arguments)
    if not arguments or arguments[-1] == SIGTERM:
        catch_up()
    return result


_WRAPPINGS = (
    Wrapping(os, "kill", _catching_up),
    Wrapping(signal, "raise_signal", _catching_up),
    Wrapping(signal, "pause", _catching_up),
    # `signal` calls `_signal`, so these two are met however the program has imported them.
    Wrapping(_signal, "signal", _stepping_aside),
    Wrapping(_signal, "getsignal", lambda original, number: _plain(original(number))),
    Wrapping(faulthandler, "register", _stepping_aside),
    Wrapping(faulthandler, "unregister", _stepping_aside),
)


# Forks


def _before_fork() -> None:
    """A signal that reaches the child before it has lifted the hook would end the parent."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [SIGTERM]) if _watch else None


def _after_fork() -> None:
    if getattr(_forking, "mask", None) is not None:  # C code may fork without the first hook
        signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    global _lock, _watch, last_stacks, _draining_thread, _inherited_handler
    inherited, _watch = _watch, None
    _lock = RealLock()
    last_stacks = _draining_thread = None
    _inherited_handler = _plain(_get_handler(SIGTERM))
    _users.clear()
    if inherited is not None:
        inherited.undo()
        inherited.hook.close()
    _after_fork()


lifecycle.when_a_writer_ends.append(unwatch)
lifecycle.first_in_a_child.append(_after_fork_in_child)
atexit.register(catch_up)
if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork)
