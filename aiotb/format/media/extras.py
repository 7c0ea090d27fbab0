"""Optional dependencies, imported when a call first needs them."""

import importlib
from typing import Any


def require(module: str, *, extra: str, by: str = "this record") -> Any:
    """Imports `module`, or raises an `ImportError` that names the extra which brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{by} needs aiotb's `{extra}` extra: pip install 'aiotb[{extra}]'", name=module
        ) from error


def pillow() -> Any:
    """`PIL.Image`, with the PNG and GIF plugins loaded, which saving would otherwise import."""
    module = require("PIL.Image", extra="pillow")
    module.preinit()
    return module
