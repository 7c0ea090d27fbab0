"""Getting an fsspec file system that still works at exit and after a fork, and fails plainly."""

import asyncio
import errno
import os
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, TypeVarTuple

from aiotb.storage import urls
from aiotb.storage.store import pause_after
from aiotb.storage.threads import OwnSelector, OwnThread

try:
    import fsspec
except ImportError as error:
    raise ImportError("a URL needs the extra aiotb[fsspec]: pip install fsspec") from error

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_CLOUD_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_")
# Left alone, s3fs repeats each of botocore's five attempts five times. The writer retries anyway.
_S3_CONFIG = {"retries": {"mode": "standard", "total_max_attempts": 2}, "max_pool_connections": 32}


class Connection:
    """Making one imports what the URL needs, and touches no network."""

    def __init__(self, url: str, storage_options: Mapping[str, Any]) -> None:
        self._url = url
        self._storage_options = storage_options
        self._classes = {protocol: _class_for(protocol, url) for protocol in urls.protocols(url)}
        self._local = threading.local()  # a blocking file system may not be safe to share

    def call(self, request: Callable[[Any, str], T]) -> T:
        """Call it with the file system and the URL's path there. Any failure is an `OSError`."""
        try:
            if getattr(self._local, "pid", None) != os.getpid():
                self._local.opened, self._local.pid = self._open(), os.getpid()
            return request(*self._local.opened)
        except Exception as error:
            if not isinstance(error, FileNotFoundError):
                self._local.pid = None  # a dropped connection need not mend itself
            reason = str(error) or type(error).__name__
            reason = urls.scrubbed(reason, self._url, self._storage_options)
            has_secrets = self._storage_options or urls.redacted(self._url) != self._url
            raise _plain(error, reason) from (None if has_secrets else error)

    def _open(self) -> tuple[Any, str]:
        options = {
            protocol: _options(kind, self._given_for(protocol))
            for protocol, kind in self._classes.items()
        }
        system, root = fsspec.core.url_to_fs(self._url, skip_instance_cache=True, **options)
        if system.async_impl:
            system = _loop().shared(system)
        if "s3" in system.protocol:
            system.retries = 1
            system.s3.meta.events.register("needs-retry.s3", _pause_if_throttled, "aiotb")
        return system, root.rstrip("/")

    def _given_for(self, protocol: str) -> dict[str, Any]:
        """As in fsspec, options under a protocol's name are for that link of a chained URL.

        The other options are for the first link.
        """
        given = self._storage_options
        own = dict(given.get(protocol, {}))
        if protocol == next(iter(self._classes)):
            own |= {name: value for name, value in given.items() if name not in self._classes}
        return own


class _Loop(asyncio.SelectorEventLoop):
    """Runs the asynchronous file systems. fsspec's own loop cannot open a connection at exit."""

    def __init__(self) -> None:
        super().__init__(OwnSelector())
        self._systems: dict[object, Any] = {}
        self._finalizers: list[Any] = []

    def shared(self, system: Any) -> Any:
        """The one client for these settings. It is kept: collected, it would close on any loop."""
        cloud = frozenset(
            item for item in os.environ.items() if item[0].startswith(_CLOUD_VARIABLES)
        )
        callbacks = (reference.__callback__ for reference in weakref.getweakrefs(system))
        self._finalizers += [each for each in callbacks if isinstance(each, weakref.finalize)]
        settings = repr(system.storage_options | {"loop": None})
        return self._systems.setdefault((type(system), settings, cloud), system)

    def abandon(self) -> None:
        """In a forked child this loop has no thread. adlfs would wait for it for ever, at exit."""
        for finalizer in self._finalizers:
            finalizer.detach()

    def run_in_executor(self, executor: Any, func: Callable[[*Ts], Any], *args: *Ts) -> Any:
        """Look names up and load certificates right here: executors refuse work at exit."""
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future


_loops: dict[int, _Loop] = {}  # by process; a child keeps its parent's, and leaves it alone


def _loop() -> _Loop:
    if (pid := os.getpid()) not in _loops:
        loop = _Loop()
        if _loops.setdefault(pid, loop) is not loop:
            loop.close()
        else:
            try:
                OwnThread(loop.run_forever, "aiotb-fsspec").start()
            except RuntimeError:  # some versions of Python start no thread at exit
                _loops.pop(pid).close()
                raise
    return _loops[pid]


def _abandon_inherited() -> None:
    for loop in _loops.values():
        loop.abandon()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_abandon_inherited)


def _class_for(protocol: str, url: str) -> Any:
    try:
        return fsspec.get_filesystem_class(protocol)
    except ImportError as error:
        raise ImportError(f"cannot open {urls.redacted(url)}: {error}") from error
    except ValueError:
        raise ValueError(
            f"cannot open {urls.redacted(url)}: fsspec knows no protocol {protocol!r}"
        ) from None


def _options(kind: Any, given: dict[str, Any]) -> dict[str, Any]:
    options = dict(given)
    if kind.async_impl:
        options |= {"loop": _loop(), "use_listings_cache": False}
    if "s3" in kind.protocol:
        configured = fsspec.config.apply_config(kind, given)
        options["config_kwargs"] = _S3_CONFIG | configured.get("config_kwargs", {})
    return options


def _pause_if_throttled(response: Any, attempts: int, **_: object) -> float | None:
    """Have botocore repeat a request that S3 answers with 503 SlowDown.

    Repeating a whole operation would not do, since a long listing is many requests. gcsfs and
    adlfs repeat throttled requests by themselves.
    """
    is_throttled = response is not None and response[0].status_code == 503
    return pause_after(attempts) if is_throttled else None


def _plain(error: Exception, reason: str) -> OSError:
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(reason)
    if _is_refusal(error):
        return PermissionError(f"access is refused, so check the credentials ({reason})")
    if isinstance(error, ConnectionError | TimeoutError) or _from_botocore(
        error, "ConnectionError", "HTTPClientError"
    ):
        return ConnectionError(f"the store cannot be reached ({reason})")
    if getattr(error, "errno", None) == errno.EBUSY:  # how s3fs reports throttling
        return ConnectionError(f"the store stays overloaded ({reason})")
    plain = OSError(reason)
    plain.errno = getattr(error, "errno", errno.EIO)
    return plain


def _is_refusal(error: Exception) -> bool:
    """Whether the credentials are missing or do not allow the request. Each library has its way."""
    by_azure = getattr(error, "status_code", None) in (401, 403)
    by_google = str(error).startswith("Forbidden: ")
    by_s3 = isinstance(error, PermissionError) or _from_botocore(error, "NoCredentialsError")
    return by_azure or by_google or by_s3


def _from_botocore(error: Exception, *kinds: str) -> bool:
    module = sys.modules.get("botocore.exceptions")
    return module is not None and isinstance(error, tuple(getattr(module, kind) for kind in kinds))
