"""The names of a run's directories and files."""

import os
import re
from functools import lru_cache
from hashlib import blake2b
from posixpath import join
from typing import Literal, NamedTuple, TypeAlias

from aiotb.format.points import Key, is_monitored

Layout: TypeAlias = Literal["key", "split", "run"]
Guest: TypeAlias = Literal["copy", "append"]
"""A writer that adds to a run and supersedes nothing: a logger's copy, or an appender."""
LAYOUTS: tuple[Layout, ...] = ("key", "split", "run")
RANK_DIRECTORY = re.compile(r"rank-([1-9][0-9]*)")
MONITOR_DIRECTORY = "system"

_LONGEST_PART, _LONGEST_DIRECTORY = 100, 160  # bytes; Windows stops at paths of 260
_UNPORTABLE = re.compile(
    r'[\x00-\x1f\x7f-\x9f<>:"/\\|?*%~]'  # "%" and "~" are ours, for escapes and digests
    r"|^[. ]|[. ]\Z"
    r"|^(?=(con|prn|aux|nul|conin\$|conout\$|com[\d¹²³]|lpt[\d¹²³]) *(\.|\Z)).|^(?=rank-\d+\Z)."
    r"|(?<=tf)e(?=vents)",
    re.IGNORECASE,
)
_NOT_ON_WINDOWS = r'|[\x01-\x1f\\:<>"|?*]|[. ]\Z'  # it drops a name's last dot or space
_ESCAPING = re.compile(r"\x00|\A\.(?=\.?\Z)" + _NOT_ON_WINDOWS * (os.name == "nt"))
_STAMP = re.compile(r"events\.out\.tfevents\.(\d{10})")
_MICROSECONDS = re.compile(r"\.(\d{6})\.[0-9a-f]{8}")
_SHORTEST_HINT = len(".r0.key-0123456789ab.aiotb")
_HINT = re.compile(r"\.r(\d{1,9})\.(key|split|run)-([0-9a-f]{12})(\.copy|\.append)?\.aiotb\Z")


class Home(NamedTuple):
    """Which keys a file may hold. Its name says so, so that no other file need be opened.

    The digest is of the directory that the layout gave, wherever the file has since been moved.
    """

    layout: str
    digest: str

    @staticmethod
    def of(layout: str, directory: str) -> "Home":
        return Home(layout, digest(directory))


def place(key: Key, layout: Layout) -> tuple[str, str]:
    """A key's directory and tag."""
    name, split = key
    if layout == "run":
        return "", name if split is None else f"{split}/{name}"
    if layout == "key":
        return MONITOR_DIRECTORY if is_monitored(key) else _directory(name, split), name
    return _directory(split), name


@lru_cache(maxsize=4096)
def homes(key: Key) -> tuple[Home, ...]:
    """Where a key may be. Before format 3, each of the monitor's keys had a directory too."""
    former = [Home.of("key", _directory(key.name))] if is_monitored(key) else []
    return *(Home.of(layout, place(key, layout)[0]) for layout in LAYOUTS), *former


def _directory(*levels: str | None) -> str:
    return _shortened("/".join(_portable(level) for level in levels if level), _LONGEST_DIRECTORY)


def home_of_others(directory: str) -> Home:
    """Other producers' directories are as good as splits."""
    return Home.of("split" if directory else "run", directory)


def sub_run(name: str) -> str:
    """A directory named as torch would name it, unless that would fail or leave the run."""
    parts = (_ESCAPING.sub(_escape, part) for part in name.split("/") if part)
    return _shortened("/".join(_shortened(part, 255) for part in parts), 1024)


def text_path(key: Key, epoch: int | None) -> str:
    """Where Burn would keep a key's entries."""
    name = portable_part(key.name.replace(" ", "_"))
    return join(place(key, "split")[0], "" if epoch is None else f"epoch-{epoch}", f"{name}.log")


def rank_directory(rank: int) -> str:
    return f"rank-{rank}" if rank else ""


def aside(directory: str, home: Home) -> str:
    """Another name for a directory, for when a file of the run has its name or a parent's."""
    return f"{_shortened(directory.replace('/', '%2F'), _LONGEST_PART - 13)}~{home.digest}"


def hint(rank: int, home: Home, guest: Guest | None) -> str:
    return f".r{rank}.{home.layout}-{home.digest}{f'.{guest}' if guest else ''}.aiotb"


def is_by_guest(file_name: str) -> bool:
    return file_name.endswith((".copy.aiotb", ".append.aiotb"))


def is_by_appender(file_name: str) -> bool:
    return file_name.endswith(".append.aiotb")


def hint_in(file_name: str) -> str | None:
    """The end of a logger's file name, which all its files in that directory share."""
    match = _HINT.search(file_name)
    return match[0] if match else None


def mark_of(attempt: str) -> str:
    """What the names of an attempt's files have in them, after the time."""
    return attempt[:8]


def mark_in(file_name: str) -> str:
    """The mark of the attempt that wrote a logger's file. Any other file's name is its own mark."""
    match = _HINT.search(file_name)
    return file_name[: match.start()].rpartition(".")[2] if match else file_name


def time_in(file_name: str) -> float:
    """When a file was made, or 0. Other producers' names give only whole seconds."""
    stamp = _STAMP.match(file_name)
    fraction = _MICROSECONDS.search(file_name)
    return float(f"{stamp[1]}.{fraction[1] if fraction else 0}") if stamp else 0


def hinted(file_name: str) -> tuple[int, Home | None]:
    match = _HINT.search(file_name, file_name.rfind(".r", 0, -_SHORTEST_HINT + 2))
    return (int(match[1]), Home(match[2], match[3])) if match else (0, None)


def event_file_name(now: float, after: str, suffix: str, host: str = "", writer: str = "") -> str:
    """A unique name that sorts after `after`, whatever the clock says: loaders go by that order.

    A `host` follows the seconds, as in torch's names. wandb picks the files to upload by it.
    `writer` keeps the name apart from other writers'. It is random unless it is given.
    """
    middle = f".{portable_part(host)}." if host else "."
    microseconds = int(now * 1e6)
    if stamp := _STAMP.match(after):
        fraction_after = re.match(re.escape(middle) + r"(\d{6})\.", after[stamp.end() :])
        latest = stamp[1] + (fraction_after[1] if fraction_after else "999999")
        microseconds = max(microseconds, int(latest) + 1)
    seconds, fraction = divmod(microseconds, 10**6)
    writer = writer or os.urandom(4).hex()
    name = f"events.out.tfevents.{seconds:010}{middle}{fraction:06}.{writer}{suffix}"
    if name > after:
        return name
    # An unusual name is in the way. Extend it once; from then on, the stamp after it decides.
    obstacle, _, stamped = after.partition(".then.")
    return f"{obstacle}.then.{event_file_name(now, stamped, suffix, host, writer)}"


@lru_cache
def digest(text: str) -> str:
    return blake2b(_utf8(text), digest_size=6).hexdigest()


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # a listed directory may have any bytes


def _portable(level: str) -> str:
    return "/".join(map(portable_part, level.split("/")))


def portable_part(part: str) -> str:
    """Any text, as the name of one file or directory on every system."""
    return _shortened(_UNPORTABLE.sub(_escape, part) or "%", _LONGEST_PART)


def _escape(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode())


def _shortened(text: str, size: int) -> str:
    if len(encoded := _utf8(text)) <= size:
        return text
    start = encoded[: size - 13].decode(errors="ignore")
    above, slash, last = start.rpartition("/")
    return f"{above}{slash}{last[: _LONGEST_PART - 13]}~{digest(text)}"
