"""What a rewrite changes."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from aiotb.format.points import HIGHEST_STEP, LOWEST_STEP, Array, Definition, reduced_names
from aiotb.queries.keys import insist_on
from aiotb.reading.listing import matches
from aiotb.settings import inputs


class Edits:
    """The names to change, the names to leave out, and the range of steps to keep."""

    def __init__(
        self,
        renames: Mapping[str, str],
        drops: list[str],
        from_step: int | None,
        to_step: int | None,
    ) -> None:
        self._renames, self._drops = dict(renames), drops
        self._first = LOWEST_STEP if from_step is None else inputs.integer(from_step)
        self._last = HIGHEST_STEP if to_step is None else inputs.integer(to_step)
        if self._first > self._last:
            raise ValueError(f"from_step={from_step} is after to_step={to_step}")

    def verify(self, names: Collection[str]) -> None:
        """An edit that applies to nothing is a typing mistake."""
        insist_on([*self._drops, *self._renames], names)
        for old in self._renames:
            if not any(f"{name}/".startswith(f"{old}/") for name in names):
                raise ValueError(f"only a name or a group can be renamed, and {old!r} is a glob")

    def name(self, old: str) -> str | None:
        """None if it is dropped. The longest renamed group that holds it decides."""
        if any(matches(old, pattern) for pattern in self._drops):
            return None
        group = old
        while group and group not in self._renames:
            group = group.rpartition("/")[0]
        return inputs.name(self._renames[group] + old[len(group) :], "new name") if group else old

    def definition(self, old: Definition) -> Definition | None:
        """A further reduction can be dropped by itself, but is renamed only with its key."""
        if (name := self.name(old.name)) is None:
            return None
        reductions = reduced_names(old)
        if renamed := (reductions.keys() - {old.name}) & self._renames.keys():
            raise ValueError(f"{min(renamed)!r} is a reduction of {old.name!r}: rename that")
        kept = tuple(reduction for each, reduction in reductions.items() if self.name(each))
        axis = old.x and (self.name(old.x) or old.x)
        return replace(old, name=name, reduce=kept, x=axis)

    def keeps(self, steps: Array) -> Array:
        return (steps >= self._first) & (steps <= self._last)
