"""Wrapping a function of Python's while loggers are open, where it offers no other way to know."""

from collections.abc import Callable
from functools import wraps
from typing import Any


class Wrapping:
    """While it is applied, a call of `owner.name` is one of `around(original, *arguments)`.

    `around` must behave as the original does, at any time: a program may keep the wrapper.
    """

    def __init__(self, owner: object, name: str, around: Callable[..., Any]) -> None:
        self._owner, self._name, self._around = owner, name, around
        self._original: Any = None
        self._wrapper: Any = None

    def apply(self) -> None:
        original = getattr(self._owner, self._name)
        if original is not self._wrapper:

            @wraps(original)
            def wrapper(*arguments: Any, **keywords: Any) -> Any:
                return self._around(original, *arguments, **keywords)

            wrapper.__module__ = getattr(self._owner, "__name__", "")  # where pickle finds it
            self._original, self._wrapper = original, wrapper
            setattr(self._owner, self._name, wrapper)

    def undo(self) -> None:
        """Whatever has replaced the wrapper meanwhile stays."""
        if getattr(self._owner, self._name) is self._wrapper:
            setattr(self._owner, self._name, self._original)
