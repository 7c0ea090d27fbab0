"""Lets one async test drive a part over either logger."""

import contextlib
import inspect

import aiotb


class Clock:
    """Moves only when `now` is set."""

    now = 0.0

    def __call__(self):
        return self.now


async def done(result):
    return await result if inspect.isawaitable(result) else result


@contextlib.asynccontextmanager
async def entered(thing):
    """`async with` or `with`, whichever a logger, or a part over one, takes."""
    if isinstance(getattr(thing, "logger", thing), aiotb.Logger):
        async with thing:
            yield thing
    else:
        with thing:
            yield thing
