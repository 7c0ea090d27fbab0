"""What the monitor stores beside its numbers: the texts of stalls, and the lines of the console.

A *stall* is a text under `system/stalls`: a title, and below it the stacks. A long stall is told
while it lasts, since it may never end. Once it is over, a second text has the title alone, with the
whole length. People read these texts in TensorBoard, so the title is a sentence.

A process's *console* is a few files under `.console/`. Part 0 is the head. The other parts take
turns to hold the tail, so the files stay small however much is printed. Each line is stored with
its number and its time, so a reader can put the parts in order and see what is missing.
"""

import re
import textwrap
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

Cause: TypeAlias = Literal["blocked", "silent", "unknown"]

CONSOLE_FOLDER = ".console"
CONSOLE_PATH = re.compile(r"\.console/(?P<writer>\w+)\.r(?P<rank>\d{1,9})\.\d+\.journal", re.ASCII)

_WORDS: dict[tuple[Cause, bool], str] = {  # by the cause, and by whether the stall is over
    ("blocked", False): "The event loop has been blocked",
    ("blocked", True): "The event loop was blocked",
    ("silent", False): "The program has logged nothing",
    ("silent", True): "The program logged nothing",
}
_TITLE = (
    r"(?P<words>[\w ]+?) for (?P<seconds>\d+(?:\.\d+)?) s(?: on rank (?P<rank>\d{1,9}))?"
    r"(?:, after step (?P<step>-?\d{1,19}))?(?: \((?P<times>\d{1,19}) times so far\))?\."
)
_LINE = r"(\d{1,19})\t(\d{1,11}\.\d+)\t(.*)"


class Stall(NamedTuple):
    """A time for which one rank's event loop was blocked, or its program logged nothing."""

    kind: Cause
    rank: int
    step: int | None
    """The step that the program had last logged, if any."""
    wall_time: float
    """When it began."""
    seconds: float
    is_over: bool = False
    """If not, `seconds` is only how long it had lasted when it was told."""
    stack: str = ""
    times: int = 1
    """How often this stack has blocked the loop so far."""

    @property
    def title(self) -> str:
        if self.kind == "unknown":
            return f"A stall on rank {self.rank}."
        seconds = f"{self.seconds:.{2 if self.seconds < 100 else 0}f}"
        step = "" if self.step is None else f", after step {self.step}"
        again = f" ({self.times} times so far)" if self.times > 1 else ""
        words = _WORDS[self.kind, self.is_over]
        return f"{words} for {seconds} s on rank {self.rank}{step}{again}."

    @property
    def text(self) -> str:
        """The stack is indented, since Markdown leaves such lines as they are."""
        if self.kind == "unknown":
            return self.stack
        return f"{self.title}\n\n{textwrap.indent(self.stack, '    ')}".rstrip()


def stall_in(text: str, rank: int, told_at: float) -> Stall:
    """The stall that a stored text tells of. The titles of older runs name no rank and no step."""
    title, _, stack = text.partition("\n\n")
    found = re.fullmatch(_TITLE, title)
    for (kind, is_over), words in _WORDS.items():
        if found and found["words"] == words:
            step, seconds = int(found["step"]) if found["step"] else None, float(found["seconds"])
            rank, times = int(found["rank"] or rank), int(found["times"] or 1)
            stack = re.sub(r"(?m)^ {4}", "", stack)
            return Stall(kind, rank, step, told_at - seconds, seconds, is_over, stack, times)
    return Stall("unknown", rank, None, told_at, 0, stack=text)


class Printed(NamedTuple):
    """One line of a console."""

    number: int
    wall_time: float
    text: str

    def encoded(self) -> bytes:
        line = f"{self.number}\t{self.wall_time:.6f}\t{self.text}\n"
        return line.encode(errors="backslashreplace")


def console_path(writer: str, rank: int, part: int) -> str:
    return f"{CONSOLE_FOLDER}/{writer}.r{rank}.{part}.journal"


def printed_in(part: bytes) -> Iterator[Printed]:
    """The whole lines of a part. Its last may still be on its way."""
    for line in part.decode(errors="replace").split("\n")[:-1]:
        if found := re.fullmatch(_LINE, line):
            yield Printed(int(found[1]), float(found[2]), found[3])
