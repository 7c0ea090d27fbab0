"""Optional dependencies, imported when a call first needs them."""

import importlib
from typing import Any


def require(module: str, *, extra: str, by: str = "this record") -> Any:
    """Imports `module`, or raises an `ImportError` that names the extra which brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0].replace("PIL", "pillow")
        message = f"{by} needs the extra aiotb[{extra}]: pip install {package}"
        raise ImportError(message, name=module) from error


def pillow() -> Any:
    """`PIL.Image`, with the PNG and GIF plugins loaded, which saving would otherwise import."""
    module = require("PIL.Image", extra="pillow")
    module.preinit()
    return module
