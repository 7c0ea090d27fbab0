"""The text of an attempt's error: an exception's traceback, or the stack at a fatal signal.

Both have the shape of Python's tracebacks, with the innermost frame last and then the cause. So
whatever reads one can read the other.
"""

import re
import signal
from typing import NamedTuple

from aiotb.format.points import CRASH_REPORT

_SIGNALS_OF_CRASHES = {  # as `faulthandler` words them
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
}
_FRAME = r'(?m)^[ |]+File "(.*)", line (\d+),? in (.*)$'
_LIBRARY = (
    r"(?:site|dist)-packages|^<frozen "
    r"|[/\\](?:lib(?:64)?/python3|Lib\\|aiotb[/\\](?:pipeline|loggers|integrations|training))"
)
_LOST_ANOTHER_RANK = (
    r"(?i)connection\w*error|brokenpipe|broken pipe|timeout(?:error|exception|expired|\()"
    r"|timed out|(?:socket|operation|collective|barrier) timeout"
    r"|connection (?:was )?(?:closed|reset|refused|lost|aborted)|by peer|distnetworkerror"
    r"|communicator was aborted|ncclremoteerror|remote process exited|actordiederror"
)


class Frame(NamedTuple):
    file: str
    line: int
    function: str


def at_signal(name: str, stacks: dict[str, str]) -> str:
    """The error of a process that died of a signal, from its threads' formatted stacks."""
    parts = [f"{title} (most recent call last):\n{text}" for title, text in stacks.items() if text]
    return f"{''.join(parts)}{name}: {signal.strsignal(getattr(signal, name, signal.SIGSEGV))}\n"


def crash_in(data: bytes) -> tuple[str, str] | None:
    """The signal and the error, if the bytes end in what `faulthandler` writes at a crash."""
    text = re.split(rb"[^ -~\n]", data)[-1]
    _, found, report = text.rpartition(CRASH_REPORT)
    description, _, rest = report.decode().partition("\n")
    if not found or description not in _SIGNALS_OF_CRASHES:
        return None
    name, outermost_first = _SIGNALS_OF_CRASHES[description], re.findall(_FRAME, rest)[::-1]
    frames = "".join('  File "{}", line {}, in {}\n'.format(*each) for each in outermost_first)
    return name, at_signal(name, {"Stack": frames})


def place_of(error: str) -> Frame | None:
    """The innermost frame of the program's own code or, if there is none, of any code."""
    last_stack = error.rpartition("(most recent call last):")[2]
    frames = [Frame(file, int(line), name) for file, line, name in re.findall(_FRAME, last_stack)]
    own = [frame for frame in frames if not re.search(_LIBRARY, frame.file)]
    return (own or frames)[-1] if frames else None


def is_idle_loop(error: str) -> bool:
    """Whether the stack ends in asyncio's wait for events, and so tells nothing of the tasks."""
    calls = " ".join(name for _, _, name in re.findall(_FRAME, error))
    return calls.endswith(("_run_once select", "_run_once select _poll"))


def cause(error: str) -> str:
    """The line of a traceback that names the last exception, such as "ValueError: loss is NaN"."""
    return next(filter(None, _last_message(error)), error.partition("\n")[0])


def is_lost_connection(error: str) -> bool:
    """Whether the last exception is what a rank gets when another one has died or hangs."""
    return re.search(_LOST_ANOTHER_RANK, "\n".join(_last_message(error))) is not None


def _last_message(error: str) -> list[str]:
    unframed = re.sub(r"(?m)^ *\| ", "", error)  # an exception group frames its members
    after_the_frames = unframed.rpartition('\n  File "')[2].splitlines()[1:] or error.splitlines()
    return [line for line in after_the_frames if not line.startswith(" ")]
