"""Keys get their numbers and their places here, on the caller's thread.

Nothing is locked: where two threads register at once, `dict.setdefault` picks the winner.
"""

import itertools
from collections.abc import Callable, Iterable, Set
from typing import Any, NamedTuple, get_args

from aiotb.format.points import Definition, Key, Reduction, Role
from aiotb.pipeline import inputs
from aiotb.pipeline.options import Options
from aiotb.storage import naming

UNTAGGED = Key("")  # for records that belong to a directory, such as a graph


class Route(NamedTuple):
    id: int
    key: Key
    kind: str
    directory: str
    tag: str
    role: Role = Role.SHOWN
    reduces: Definition | None = None  # for contributions, and for each reduction shown of them
    shown_as: tuple["Route", ...] = ()  # for contributions: one route for each reduction

    @property
    def defined_name(self) -> str:
        """The name whose definition applies: "reward" for "reward/max"."""
        return self.reduces.name if self.reduces else self.key.name


class Routes:
    def __init__(self, options: Options, definitions: Iterable[Definition] = ()) -> None:
        self.scalar_ids: dict[str | None, dict[str, int]] = {}  # by split, then by name
        self.by_id: dict[int, Route] = {}
        self.definitions = {definition.name: definition for definition in definitions}
        self._options = options
        self._ids = itertools.count()
        self._known: dict[tuple[str, str | None, str], Route] = {}
        self._claims: dict[object, Route] = {}
        self._logged_names: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy keeps the definitions, and numbers its keys afresh."""
        return Routes, (self._options, list(self.definitions.values()))

    def plan(self, name: Any, split: Any, kind: str = "scalar") -> Route:
        """The key's route. A new one is checked, but takes no place until it is claimed."""
        try:
            return self._known[name, split, kind]
        except (KeyError, TypeError):
            key = Key(inputs.name(name), None if split is None else inputs.name(split, "split"))
        owner = self.definitions.get(key.name.rpartition("/")[0])
        if owner and key.name in owner._reduced_names():
            raise ValueError(f"that name is taken by a reduction of {owner.name!r}")
        definition = self.definitions.get(key.name)
        if kind == "scalar" and definition and definition.reduce:
            shown = tuple(
                self._new(Key(reduced, key.split), kind, Role.DISPLAY, definition)
                for reduced in definition._reduced_names()
            )
            route = self._new(key, kind, Role.PART, definition)._replace(shown_as=shown)
        else:
            route = self._new(key, kind)
        self._holder_of(route, self._claims.get)
        return route

    def plan_untagged(self, split: str | None) -> Route:
        return self._new(UNTAGGED._replace(split=split), "event")

    def claim(self, route: Route) -> int:
        """The id under which a planned route's points travel."""
        if (known := self._known.get((*route.key, route.kind))) is None:
            self.by_id.update((each.id, each) for each in (route, *route.shown_as))
            known = self._holder_of(route, self._claims.setdefault)
            self._logged_names.add(route.key.name)
            self._known[*route.key, route.kind] = known
            if route.kind == "scalar":
                self.scalar_ids.setdefault(route.key.split, {})[route.key.name] = known.id
        return known.id

    def define(self, name: Any, reduce: Any, lag: Any, **about: Any) -> Definition:
        reductions = (reduce,) if isinstance(reduce, str) else tuple(reduce or ())
        if isinstance(reduce, Set):
            raise TypeError("reduce cannot be a set: its first reduction keeps the name")
        known = get_args(Reduction)
        if any(each not in known for each in reductions) or len(set(reductions)) < len(reductions):
            raise ValueError(f"reduce takes any of {known}, each once, not {reduce!r}")
        for option in ("unit", "description"):
            if not isinstance(about[option], str | None):
                raise TypeError(f"the {option} must be a string, not {about[option]!r}")
            about[option] = about[option] and inputs.name(about[option], option)
        if about["higher_is_better"] not in (True, False, None):
            raise TypeError("higher_is_better must be True, False or None")
        if about["higher_is_better"] is not None:
            about["higher_is_better"] = bool(about["higher_is_better"])
        new = Definition(
            inputs.name(name), reductions, inputs.integer(lag, "lag", lowest=0), **about
        )
        old = self.definitions.get(new.name, Definition(new.name))
        logged = self._logged_names.intersection([new.name, *new._reduced_names()])
        if logged and (new.reduce or old.reduce) and (new.reduce, new.lag) != (old.reduce, old.lag):
            raise ValueError(f"{min(logged)!r} is already logged: set reduce and lag before that")
        self.definitions[new.name] = new
        return new

    def _new(
        self, key: Key, kind: str, role: Role = Role.SHOWN, reduces: Definition | None = None
    ) -> Route:
        if self._options.verbatim:
            directory, tag = naming.sub_run(key.split or ""), key.name
        else:
            directory, tag = naming.place(key, self._options.layout)
        return Route(next(self._ids), key, kind, directory, tag, role, reduces)

    def _holder_of(self, route: Route, look_up: Callable[[object, Route], Route]) -> Route:
        """The route that has this one's places, which must be for the same key and kind."""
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
