"""Hearing of SIGTERM whatever the main thread is doing. `sigterm.py` decides what follows.

A handler in Python runs only between the main thread's bytecodes, so never in a hung collective,
and only that thread may set one. `faulthandler.register` has neither limit, and `signal.getsignal`
does not show it. Its handler, in C, writes a stack to a file. Here that file is a pipe, and a
thread of ours waits at the other end. The text is of no interest.

`faulthandler` is asked for the stack of the thread that got the signal alone. It reads stacks
without the GIL, and reading that of a running thread crashed one process in four. But the signal
may land on a thread that has no Python stack, such as OpenBLAS's, and then nothing is written. So
there is a second sign: after passing a signal on, `faulthandler` sets its action anew, which wipes
a *mark* that the hook has left there.

The caller holds a lock around every call but `wait`.
"""

import contextlib
import os
import signal
from faulthandler import register, unregister
from functools import cache
from signal import SIGTERM
from time import monotonic, sleep

from aiotb.pipeline.process import signals
from aiotb.storage.threads import OwnSelector

_MASK, _FLAGS = 1, 17  # words of an action on Linux; macOS has both in the first of them
_MARK = 1 << signal.SIGINT - 1  # in the mask, so it only delays Ctrl-C while the handler runs
_LONGEST_HANDLER = 0.2  # seconds


class Hook:
    def __init__(self) -> None:
        self._reading, self._writing = os.pipe()
        for end in (self._reading, self._writing):
            os.set_blocking(end, False)
        self._before: signals.Action | None = None  # None while the hook is lifted
        self._unmarked: tuple[int, ...] = ()
        self._passes_on = False

    @property
    def is_in_place(self) -> bool:
        return self._before is not None and is_faulthandlers()

    @property
    def is_displaced(self) -> bool:
        """Whether C code has set a handler over the hook. It may call the hook, or put it back."""
        is_plain = signals.handler_of(SIGTERM) in (signal.SIG_DFL, signal.SIG_IGN)
        return not (self._before is None or is_plain or self.is_in_place)

    def place(self, passes_on: bool) -> None:
        """With `passes_on`, the present handler gets each signal at once, as it did before."""
        with signals.kept(SIGTERM):
            unregister(SIGTERM)  # a registration that was displaced would make `register` idle
        self._before, self._passes_on = signals.action_of(SIGTERM), passes_on
        if not passes_on:
            signals.set_action(SIGTERM, signals.idle_action())
        register(SIGTERM, self._writing, all_threads=False, chain=True)
        self._unmarked = _settings()
        self._mark()

    def lift(self) -> None:
        """Leave the signal as it would be without the hook."""
        if self._before is not None:
            action = signals.action_of(SIGTERM)
            if self.is_in_place or action[0] == signals.idle_action()[0]:  # the latter, in a fork
                action = self._before
            unregister(SIGTERM)
            signals.set_action(SIGTERM, action)
            self._before = None

    def stay_displaced(self) -> None:
        """If the handler that displaced the hook calls it, it must not put itself back."""
        if not self._passes_on:
            register(SIGTERM, self._writing, all_threads=False, chain=False)

    def has_heard(self) -> bool:
        """Whether a signal has come since this was last asked."""
        has_text = self._empty_the_pipe()
        deadline = monotonic() + _LONGEST_HANDLER
        while has_text and not self._is_unmarked() and monotonic() < deadline:
            sleep(0.001)  # the handler is still running, and would undo any change to the action
        if not (has_text or self._is_unmarked()):
            return False
        self._empty_the_pipe()
        if self.is_in_place:
            self._mark()
        return True

    def wait(self, seconds: float) -> None:
        """Wait for a signal that writes something, or for `stop_waiting`."""
        with OwnSelector() as selector:
            selector.register(self._reading, 1)
            selector.select(seconds)

    def stop_waiting(self) -> None:
        """Call this once, when the hook has been lifted for good."""
        os.close(self._writing)

    def close(self) -> None:
        os.close(self._reading)

    def _mark(self) -> None:
        action = signals.action_of(SIGTERM)
        action[_MASK] |= _MARK
        signals.set_action(SIGTERM, action)
        if not self._passes_on:  # C code has no reason to expect that a system call is interrupted
            signal.siginterrupt(SIGTERM, False)

    def _is_unmarked(self) -> bool:
        return self._before is not None and _settings() == self._unmarked

    def _empty_the_pipe(self) -> bool:
        had_text = False
        with contextlib.suppress(BlockingIOError):
            while os.read(self._reading, 256):  # so little that it works when memory has run out
                had_text = True
        return had_text


def is_faulthandlers() -> bool:
    """Whether SIGTERM goes to `faulthandler`, whose one slot the hook and the program share."""
    return signals.handler_of(SIGTERM) == _faulthandlers_address()


@cache
def _faulthandlers_address() -> int:
    """It has one handler for all signals, so any that is not in use can show it."""
    candidates = signal.SIGURG, signal.SIGWINCH, signal.SIGVTALRM, signal.SIGXCPU, signal.SIGTRAP
    unused = min(candidates, key=signals.handler_of)
    register(unused, 2, all_threads=False, chain=True)
    address = signals.handler_of(unused)
    unregister(unused)
    return address


def _settings() -> tuple[int, ...]:
    """The flags count too, since C code that puts the hook back may wipe the mark as well."""
    action = signals.action_of(SIGTERM)
    return action[0], action[_MASK], action[_FLAGS]
