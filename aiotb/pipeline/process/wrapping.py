"""Wrapping a function of Python's while loggers are open, where it offers no other way to know."""

from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Any


class Wrapping:
    """While it is applied, a call of `owner.name` is one of `around(original, *arguments)`.

    `around` must behave as the original does, at any time: a program may keep the wrapper.
    """

    def __init__(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        self._owner, self._name, self._around = owner, name, around
        self._wrapper: Any = None

    def apply(self) -> None:
        original = getattr(self._owner, self._name)
        if original is not self._wrapper:
            self._wrapper = _Wrapper(original, self._around, f"{self._owner.__name__}:{self._name}")
            setattr(self._owner, self._name, self._wrapper)

    def undo(self) -> None:
        """Whatever has replaced the wrapper meanwhile stays."""
        if getattr(self._owner, self._name) is self._wrapper:
            setattr(self._owner, self._name, self._wrapper.original)


class _Wrapper:
    """A plain function would become a method where a class keeps it, which a built-in does not."""

    def __init__(self, original: Any, around: Callable[..., Any], path: str) -> None:
        update_wrapper(self, original)
        self.original, self._around, self._path = original, around, path

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._around(self.original, *arguments, **keywords)

    def __get__(self, instance: object, owner: object = None) -> Any:
        is_method = instance is not None and hasattr(self.original, "__get__")
        return MethodType(self, instance) if is_method else self

    def __reduce__(self) -> tuple[Any, ...]:
        from pkgutil import resolve_name

        return resolve_name, (self._path,)
