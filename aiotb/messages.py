"""What aiotb says through `logging` and `warnings`.

Messages quote users' names, paths and errors. So each is masked here, and its control characters
are escaped, whoever sends it.
"""

import contextlib
import itertools
import logging
import sys
import traceback
import warnings
from typing import Any

from aiotb.format.escapes import printable
from aiotb.format.secrets import masked


class _HarmlessLog(logging.LoggerAdapter[logging.Logger]):
    """A handler may forward messages to a logger that is closing. That must not stop its writer."""

    def log(self, level: int, msg: object, *args: object, **options: Any) -> None:
        with contextlib.suppress(Exception):
            super().log(level, msg, *args, stacklevel=2, **options)


def _made_safe(record: logging.LogRecord) -> bool:
    if record.levelno < logging.WARNING:  # a trainer's progress, which is laid out in lines
        return True
    record.msg, record.args = printable(masked(record.getMessage())), ()
    if record.exc_info:
        told = "".join(traceback.format_exception(*record.exc_info)).rstrip("\n")
        record.exc_text = "\n".join(map(printable, masked(told).split("\n")))
        if record.exc_text != told:  # some handlers format the exception themselves
            record.exc_info = None
    return True


log = _HarmlessLog(logging.getLogger("aiotb"))
log.logger.addFilter(_made_safe)
training_log = logging.getLogger("aiotb.training")
"""What the reporter and the presets say to a person."""
training_log.addFilter(_made_safe)


def warn(message: str, category: type[Warning]) -> None:
    """Issue a Python warning that is attributed to the first caller outside aiotb."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    inside = itertools.takewhile(lambda module: module.startswith("aiotb."), modules)
    warnings.warn(printable(masked(message)), category, stacklevel=1 + len(list(inside)))
