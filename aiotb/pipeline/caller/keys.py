"""A logger's keys: each new one is checked here, and given a route.

A key gets its route in two steps. `plan` checks the key and changes nothing. `claim` enters the
route in the table, once the rest of the call's input has proved good. So a refused call leaves no
trace, not even a name that is taken.

Any number of threads may do this at once, without a lock. Where two claim one key,
`dict.setdefault` picks the winner, and both use the winner's route.

A definition whose name ends in "/*" is a *group's*. A name that it covers gets a copy of it when it
is claimed, and is then a *member*. So the writer and the reader look up exact names only.
"""

from collections.abc import Callable, Set
from typing import Any, get_args

from aiotb.format.points import Definition, Key, Reduction, Role, groups_above, reduced_names
from aiotb.settings import inputs
from aiotb.settings.options import Options
from aiotb.storage import naming
from aiotb.writing.routes import Route, RouteTable


class Keys:
    def __init__(self, options: Options, table: RouteTable) -> None:
        self.scalar_ids: dict[str | None, dict[str, int]] = {}  # by split, then by name
        self.timer_ids: dict[tuple[str, str | None], int] = {}  # by the timer's name and split
        self.definitions = table.definitions
        self._options, self._by_id = options, table.by_id
        self._ids, self._assumed = table.ids, table.assumed
        self._known: dict[tuple[str, str | None, str], Route] = {}  # by name, split and kind
        self._holders: dict[object, Route] = {}  # by the place in storage that each holds
        self._logged_names: set[str] = set()
        self._members: set[str] = set()

    def plan(self, name: Any, split: Any, kind: str = "scalar") -> Route:
        """The key's route. A new one is checked, but holds no place until it is claimed."""
        try:
            return self._known[name, split, kind]
        except (KeyError, TypeError):
            key = Key(inputs.name(name), None if split is None else inputs.name(split, "split"))
        owner = self.definitions.get(key.name.rpartition("/")[0])
        if owner and key.name in reduced_names(owner):
            raise ValueError(f"that name is taken by a reduction of {owner.name!r}")
        definition = self.definition_for(key.name)
        if kind == "scalar" and definition and definition.reduce:
            shown = tuple(
                self._new(Key(reduced, key.split), kind, Role.DISPLAY, definition)
                for reduced in reduced_names(definition)
            )
            route = self._new(key, kind, Role.PART, definition)._replace(shown_as=shown)
        else:
            route = self._new(key, kind)
        self._holder_of(route, self._holders.get)
        return route

    def plan_untagged(self, split: str | None) -> Route:
        """A route for a record that belongs to a directory and has no name, such as a graph."""
        return self._new(Key("", split), "event")

    def claim(self, route: Route) -> int:
        """Enter a planned route in the table, and return the number that its slots must hold."""
        known = self._known.get((*route.key, route.kind))
        if known is None:
            if route.kind == "scalar" and route.key.name not in self.definitions:
                self._join_group(route.key.name)
            self._by_id.update((each.id, each) for each in (route, *route.shown_as))
            known = self._holder_of(route, self._holders.setdefault)
            self._logged_names.add(route.key.name)
            self._known[*route.key, route.kind] = known
            if route.kind == "scalar":
                self.scalar_ids.setdefault(route.key.split, {})[route.key.name] = known.id
        return known.id

    def claim_timer(self, name: Any, split: Any) -> int:
        """The route of a timer's key, which is a mean unless it is defined or logged otherwise."""
        full_name = f"time/{inputs.name(name)}"
        route = self.plan(full_name, split)
        if route.reduces is None and full_name not in self._logged_names:
            definition = self.definition_for(full_name)
            if definition is None:
                definition = Definition(full_name)
                self._assumed.add(full_name)
            self.definitions[full_name] = definition._replace(reduce=("mean",))
            route = self.plan(full_name, split)
        self.timer_ids[name, split] = self.claim(route)
        return self.timer_ids[name, split]

    def definition_for(self, name: str) -> Definition | None:
        """The name's own definition, or else that of the narrowest group that covers it."""
        definition = self.definitions.get(name) or self.definitions.get(self._group_of(name))
        return definition and definition._replace(name=name)

    def members_of(self, group: str) -> list[Definition]:
        if not group.endswith("/*"):
            return []
        names = [name for name in self._members.copy() if self._group_of(name) == group]
        return [self.definitions[name] for name in names]

    def define(self, name: Any, reduce: Any, lag: Any, **about: Any) -> Definition:
        """Check a definition and enter it in the table."""
        new = _checked_definition(name, reduce, lag, about)
        members = [new._replace(name=name) for name in self._logged_in_group(new.name)]
        for each in (new, *members):
            self._check_change(each)
        self.definitions.update((each.name, each) for each in (new, *members))
        self._members.discard(new.name)
        self._assumed.discard(new.name)
        self._members.update(each.name for each in members)
        return new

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

    def _new(
        self, key: Key, kind: str, role: Role = Role.SHOWN, reduces: Definition | None = None
    ) -> Route:
        if self._options.verbatim:
            directory, tag = naming.sub_run(key.split or ""), key.name
        else:
            directory, tag = naming.place(key, self._options.layout)
        return Route(next(self._ids), key, kind, directory, tag, role, reduces)

    def _holder_of(self, route: Route, look_up: Callable[[object, Route], Route]) -> Route:
        """The route that holds this one's places. It must be for the same key and kind.

        `look_up` is `dict.get` to check the places, or `dict.setdefault` to take the free ones.
        """
        for wanted in (*route.shown_as[1:], route):
            places: list[object] = [(wanted.directory, wanted.tag)]
            if self._options.verbatim:  # torch lets one tag hold any kinds
                places = [(wanted.key, wanted.kind)]
            elif self._options.output != "events" and wanted.kind == "scalar":
                places.insert(0, naming.text_path(wanted.key, None).casefold())
            for place in places:
                holder = look_up(place, wanted)
                if (holder.key, holder.kind) != (wanted.key, wanted.kind):
                    raise ValueError(
                        f"it would be stored in the same place as the {holder.kind} "
                        f"{holder.key}; give one of them another name"
                    )
        return holder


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
