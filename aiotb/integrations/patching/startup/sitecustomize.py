"""What each patched Python does as it starts: it finds this file on PYTHONPATH.

The process may be any Python on the machine, so this file uses nothing of aiotb's but `hooks.py`.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location

_HERE = os.path.dirname(__file__)
_OLDEST_PYTHON = (3, 11)


def _install_hooks() -> None:
    spec = spec_from_file_location("aiotb_hooks", os.path.join(os.path.dirname(_HERE), "hooks.py"))
    assert spec is not None
    assert spec.loader is not None
    hooks = module_from_spec(spec)
    spec.loader.exec_module(hooks)
    hooks.install()


def _run_the_users_sitecustomize() -> None:
    """Python runs only the first one on its path, and this one has taken that place."""
    later = sys.path[sys.path.index(_HERE) + 1 :]
    spec = PathFinder.find_spec("sitecustomize", later)
    if spec is not None and spec.loader is not None:
        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(module)


if sys.version_info >= _OLDEST_PYTHON:
    _install_hooks()
_run_the_users_sitecustomize()
