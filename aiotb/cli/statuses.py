"""A run's status, as the commands show it."""

from collections.abc import Mapping, Sequence
from time import time

from rich.text import Text

from aiotb.attempts.status import Attempt
from aiotb.render.tables import plain, styled
from aiotb.render.wording import cause, counted, duration, tally

_MOST_ATTEMPTS = 5


def is_troubled(status: str) -> bool:
    return status in ("failed", "killed", "interrupted")


def status_line(runs: Mapping[str, tuple[str, str | None]]) -> Text:
    """One line on the runs, each of which is given as its status and its error."""
    if len(runs) > 1:
        return Text(f"{counted(len(runs), 'run')}: {tally(each for each, _ in runs.values())}")
    ((name, (status, error)),) = runs.items()
    if status == "unknown":
        return plain(name)
    return Text.assemble(
        plain(f"{name}: "), styled(status), plain(f", {cause(error)}" if error else "")
    )


def attempt_lines(attempts: Sequence[Attempt]) -> list[Text]:
    """A line for each of the latest attempts that ended badly. A lone attempt needs none."""
    troubled = [each for each in attempts if is_troubled(each.status) and len(attempts) > 1]
    lines = []
    if len(troubled) > _MOST_ATTEMPTS:
        earlier = counted(len(troubled) - _MOST_ATTEMPTS, "earlier attempt")
        lines.append(Text(f"  {earlier} ended badly too", "dim"))
    for each in troubled[-_MOST_ATTEMPTS:]:
        rank = f" of rank {each.rank}" if each.rank else ""
        began = f"  an attempt{rank} begun {duration(time() - each.started)} ago on {each.host}: "
        reason = f", {cause(each.error)}" if each.error else ""
        lines.append(Text.assemble(plain(began), styled(each.status), plain(reason)))
    return lines
