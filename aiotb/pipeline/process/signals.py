"""Signal handlers as the system sees them.

`signal.getsignal` knows only what was set from Python. JAX, a `DataLoader` worker and
`faulthandler` set their handlers from C, and aiotb must displace none of them. So this module asks
the C library, which also works on any thread.

An *action* is a `struct sigaction`, as an array of words. Systems lay it out differently, but all
begin with the handler.
"""

import contextlib
import signal
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any, TypeAlias

Action: TypeAlias = Any

ARE_AVAILABLE = sys.platform != "win32" and find_spec("_ctypes") is not None

_WORDS_OF_AN_ACTION = 64  # more than any system needs


def handler_of(number: int) -> int:
    """`SIG_DFL`, `SIG_IGN` or the address of a C function."""
    return int(action_of(number)[0])


def action_of(number: int) -> Action:
    action = _new_action(signal.SIG_DFL)
    _libc().sigaction(number, None, action)
    return action


def set_action(number: int, action: Action) -> None:
    _libc().sigaction(number, action, None)


def default_action() -> Action:
    return _new_action(signal.SIG_DFL)


def idle_action() -> Action:
    """A handler that does nothing. Unlike `SIG_IGN`, no program that is started inherits it."""
    import ctypes

    return _new_action(ctypes.cast(_libc().getpid, ctypes.c_void_p).value or 0)


@contextlib.contextmanager
def kept(number: int) -> Iterator[None]:
    """Undo what the block does to the signal's action."""
    action = action_of(number)
    try:
        yield
    finally:
        set_action(number, action)


def _new_action(handler: int) -> Action:
    import ctypes

    return (ctypes.c_size_t * _WORDS_OF_AN_ACTION)(handler)


@cache
def _libc() -> Any:
    import ctypes

    return ctypes.PyDLL(None)
