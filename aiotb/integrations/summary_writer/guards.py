"""Passing the guard `isinstance(writer, SummaryWriter)` for a class that aiotb never imports.

Programs check for torch's or tensorboardX's class before they log a picture. Our writers cannot
extend those classes, which need not be installed. But when an object's type fails the check,
`isinstance` asks its `__class__` as well, and by then the program has imported the stock class.
"""

import sys
from functools import cache
from typing import Any

from aiotb.pickles import restore


class StandIn:
    """A base for classes that stand in for the `SummaryWriter` of `_stock_module`."""

    _stock_module: str

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        own: type = type(self)
        if "_stock_module" not in vars(own):  # a user's subclass may rely on `self.__class__`
            return own
        stock = getattr(sys.modules.get(self._stock_module), "SummaryWriter", None)
        if not isinstance(stock, type) or issubclass(stock, StandIn) or issubclass(own, stock):
            return own
        return _extending_both(own, stock)  # type: ignore[arg-type, unused-ignore]

    def __reduce__(self) -> tuple[Any, ...]:
        """By default, pickle refuses an object whose `__class__` is not its type."""
        return restore, (type(self),), self.__getstate__()


@cache
def _extending_both(own: type, stock: type) -> type:
    return type(own.__name__, (own, stock), {"__module__": own.__module__})


_blank = restore  # as old pickles name it
