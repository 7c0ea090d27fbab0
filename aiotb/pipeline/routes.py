"""Keys get their numbers and their places here, on the caller's thread.

Nothing is locked: where two threads register at once, `dict.setdefault` picks the winner.
"""

import itertools
from collections.abc import Iterable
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


class Routes:
    def __init__(self, options: Options, definitions: Iterable[Definition] = ()) -> None:
        self.scalar_ids: dict[str | None, dict[str, int]] = {}  # by split, then by name
        self.by_id: dict[int, Route] = {}
        self.definitions = {definition.name: definition for definition in definitions}
        self._options = options
        self._ids = itertools.count()
        self._claims: dict[object, Route] = {}
        self._logged_names: set[str] = set()

    def scalar_id(self, name: Any, split: Any) -> int:
        try:
            return self.scalar_ids[split][name]
        except (KeyError, TypeError):
            route = self.find(name, split, "scalar")
        return self.scalar_ids.setdefault(split, {}).setdefault(name, route.id)

    def find(self, name: Any, split: Any, kind: str) -> Route:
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
        self.by_id.update((each.id, each) for each in (route, *route.shown_as))
        for further in route.shown_as[1:]:
            self._claim(further)
        self._logged_names.add(key.name)
        return self._claim(route)

    def untagged(self, split: str | None) -> Route:
        route = self._new(UNTAGGED._replace(split=split), "event")
        if not self._options.verbatim:
            route = route._replace(directory="", tag="")
        self.by_id[route.id] = route
        return self._claim(route)

    def define(self, name: Any, reduce: Any, lag: Any, **about: Any) -> Definition:
        reductions = (reduce,) if isinstance(reduce, str) else tuple(reduce or ())
        known = get_args(Reduction)
        if any(each not in known for each in reductions) or len(set(reductions)) < len(reductions):
            raise ValueError(f"reduce takes any of {known}, each once, not {reduce!r}")
        for option in ("unit", "description"):
            if not isinstance(about[option], str | None):
                raise TypeError(f"the {option} must be a string, not {about[option]!r}")
            about[option] = about[option] and inputs.name(about[option], option)
        if about["higher_is_better"] not in (True, False, None):
            raise TypeError("higher_is_better must be True, False or None")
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

    def _claim(self, route: Route) -> Route:
        """The route that holds this one's place, which must be for the same key and kind."""
        places: list[object] = [(route.directory, route.tag)]
        if self._options.verbatim:
            places = [(route.key, route.kind)]
        elif self._options.output != "events" and route.kind == "scalar":
            places.insert(0, naming.text_path(route.key, None).casefold())
        for place in places:
            holder = self._claims.setdefault(place, route)
            if (holder.key, holder.kind) != (route.key, route.kind):
                del self.by_id[route.id]
                raise ValueError(
                    f"it would be stored in the same place as the {holder.kind} {holder.key}; "
                    "give one of them another name"
                )
        if holder is not route:
            del self.by_id[route.id]
        return holder
