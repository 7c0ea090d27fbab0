"""A logger's keys: each new one is checked here, and claims its place in storage.

That takes two steps. `plan` checks the key and changes nothing. `claim` enters it in the table,
once the rest of the call's input has proved good. So a refused call leaves no trace, not even a
name that is taken.

Any number of threads may do this at once, without a lock. Where two claim one key,
`dict.setdefault` picks the winner, and both use the winner's number.

A definition whose name ends in "/*" is a *group's*. A name that it covers gets a copy of it when it
is claimed, and is then a *member*. So the writer and the reader look up exact names only.
"""

from collections.abc import Callable, Set
from dataclasses import replace
from typing import Any, TypeAlias, get_args

from aiotb.format.points import Definition, Key, Reduction, groups_above, reduced_names
from aiotb.pipeline.shared.setup import Claim, KeyTable
from aiotb.settings import inputs
from aiotb.settings.options import Options
from aiotb.storage import naming

_Holder: TypeAlias = tuple[Key, str]  # a key and its kind
_LookUp: TypeAlias = Callable[[object, _Holder], _Holder]


class Keys:
    def __init__(self, options: Options, table: KeyTable) -> None:
        self.scalar_ids: dict[str | None, dict[str, int]] = {}  # by split, then by name
        self.timer_ids: dict[tuple[str, str | None], int] = {}  # by the timer's name and split
        self.definitions = table.definitions
        self._options, self._claims = options, table.claims
        self._ids, self._assumed = table.ids, table.assumed
        self._known: dict[tuple[str, str | None, str], Claim] = {}  # by name, split and kind
        self._holders: dict[object, _Holder] = {}  # by the place in storage that each holds
        self._logged_names: set[str] = set()
        self._members: set[str] = set()

    def plan(self, name: Any, split: Any, kind: str = "scalar") -> Claim:
        """The key's claim. A new one is checked, but holds no place until it is entered."""
        try:
            return self._known[name, split, kind]
        except (KeyError, TypeError):
            key = Key(inputs.name(name), None if split is None else inputs.name(split, "split"))
        owner = self.definitions.get(key.name.rpartition("/")[0])
        if owner and key.name in reduced_names(owner):
            raise ValueError(f"that name is taken by a reduction of {owner.name!r}")
        claim = self._new(key, kind)
        self._check_places(claim, self._holders.get)
        return claim

    def plan_untagged(self, split: str | None) -> Claim:
        """The claim of a record that belongs to a directory and has no name, such as a graph."""
        return self._new(Key("", split), "event")

    def claim(self, planned: Claim) -> int:
        """Enter a planned claim in the table, and return the number that its slots must hold."""
        (name, split), kind = planned.key, planned.kind
        known = self._known.get((name, split, kind))
        if known is None:
            if kind == "scalar" and name not in self.definitions:
                self._join_group(name)
            self._check_places(planned, self._holders.setdefault)
            self._claims[planned.id] = planned
            self._logged_names.add(name)
            known = self._known.setdefault((name, split, kind), planned)
            if kind == "scalar":
                self.scalar_ids.setdefault(split, {})[name] = known.id
        return known.id

    def claim_timer(self, name: Any, split: Any) -> int:
        """Claim a timer's key, which is a mean unless it is defined or logged otherwise."""
        full_name = f"time/{inputs.name(name)}"
        planned, definition = self.plan(full_name, split), self.definition_for(full_name)
        if not (definition and definition.reduce) and full_name not in self._logged_names:
            if definition is None:
                definition = Definition(full_name)
                self._assumed.add(full_name)
            self.definitions[full_name] = replace(definition, reduce=("mean",))
        self.timer_ids[name, split] = self.claim(planned)
        return self.timer_ids[name, split]

    def definition_for(self, name: str) -> Definition | None:
        """The name's own definition, or else that of the narrowest group that covers it."""
        definition = self.definitions.get(name) or self.definitions.get(self._group_of(name))
        return definition and replace(definition, name=name)

    def define(self, name: Any, reduce: Any, lag: Any, **about: Any) -> list[Definition]:
        """Check a definition and enter it in the table. Return it, and its copies for members."""
        new = _checked_definition(name, reduce, lag, about)
        members = [replace(new, name=name) for name in self._logged_in_group(new.name)]
        for each in (new, *members):
            self._check_change(each)
        self.definitions.update((each.name, each) for each in (new, *members))
        self._members.discard(new.name)
        self._assumed.discard(new.name)
        self._members.update(each.name for each in members)
        return [new, *members]

    def _group_of(self, name: str, also_defined: str = "") -> str:
        """The narrowest group that covers a name, or ""."""
        for group in groups_above(name):
            if group in self.definitions or group == also_defined:
                return group
        return ""

    def _join_group(self, name: str) -> None:
        definition = self.definition_for(name)
        if definition is not None:
            self.definitions.setdefault(name, definition)
            self._members.add(name)

    def _logged_in_group(self, group: str) -> set[str]:
        """The names of the scalars so far that would follow a definition of this group."""
        if not group.endswith("/*"):
            return set()
        logged = {name for ids in self.scalar_ids.copy().values() for name in ids.copy()}
        undefined = (logged - self.definitions.copy().keys()) | self._members
        return {name for name in undefined - {group} if self._group_of(name, group) == group}

    def _check_change(self, new: Definition) -> None:
        old = self.definitions.get(new.name, Definition(new.name))
        logged = self._logged_names.intersection([new.name, *reduced_names(new)])
        if logged and (new.reduce or old.reduce) and (new.reduce, new.lag) != (old.reduce, old.lag):
            raise ValueError(f"{min(logged)!r} is already logged: set reduce and lag before that")

    def _new(self, key: Key, kind: str) -> Claim:
        return Claim(next(self._ids), key, kind, *naming.place(key, self._options.layout))

    def _check_places(self, claim: Claim, look_up: _LookUp) -> None:
        """Raise if another key or kind holds the place of this one, or of one of its reductions.

        `look_up` is `dict.get` to check the places, or `dict.setdefault` to take the free ones.
        """
        wanted = {claim.key: (claim.directory, claim.tag)}
        definition = self.definition_for(claim.key.name) if claim.kind == "scalar" else None
        for name in list(reduced_names(definition))[1:] if definition else ():
            key = Key(name, claim.key.split)
            wanted = {key: naming.place(key, self._options.layout), **wanted}
        for key, in_events in wanted.items():
            places: list[object] = [in_events]
            if self._options.output != "events" and claim.kind == "scalar":
                places.insert(0, naming.text_path(key, None).casefold())
            for place in places:
                holder, kind = look_up(place, (key, claim.kind))
                if (holder, kind) != (key, claim.kind):
                    raise ValueError(
                        f"it would be stored in the same place as the {kind} {holder}; "
                        "give one of them another name"
                    )


class VerbatimKeys(Keys):
    """The keys of a `SummaryWriter`. A name is the tag, and a split is a sub-run's folder."""

    def _new(self, key: Key, kind: str) -> Claim:
        return Claim(next(self._ids), key, kind, naming.sub_run(key.split or ""), key.name)

    def _check_places(self, claim: Claim, look_up: _LookUp) -> None:
        """torch lets one tag hold any kinds."""


def _checked_definition(name: Any, reduce: Any, lag: Any, about: dict[str, Any]) -> Definition:
    reductions = (reduce,) if isinstance(reduce, str) else tuple(reduce or ())
    if isinstance(reduce, Set):
        raise TypeError("reduce cannot be a set: its first reduction keeps the name")
    known = get_args(Reduction)
    if any(each not in known for each in reductions) or len(set(reductions)) < len(reductions):
        raise ValueError(f"reduce takes any of {known}, each once, not {reduce!r}")
    if about.get("x") is not None:
        about["x"] = inputs.name(about["x"], "x axis")
    for option in ("unit", "description"):
        if not isinstance(about[option], str | None):
            raise TypeError(f"the {option} must be a string, not {about[option]!r}")
        about[option] = about[option] and inputs.name(about[option], option)
    if about["higher_is_better"] not in (True, False, None):
        raise TypeError("higher_is_better must be True, False or None")
    if about["higher_is_better"] is not None:
        about["higher_is_better"] = bool(about["higher_is_better"])
    return Definition(inputs.name(name), reductions, inputs.integer(lag, "lag", lowest=0), **about)
