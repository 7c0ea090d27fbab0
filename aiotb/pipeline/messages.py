"""What aiotb says through `logging`."""

import contextlib
import logging
from typing import Any


class _HarmlessLog(logging.LoggerAdapter[logging.Logger]):
    """A handler may forward messages to a logger that is closing. That must not stop its writer."""

    def log(self, level: int, msg: object, *args: object, **options: Any) -> None:
        with contextlib.suppress(Exception):
            super().log(level, msg, *args, stacklevel=2, **options)


log = _HarmlessLog(logging.getLogger("aiotb"))
