"""A `Question` about a sweep, and the `Leaderboard` that answers it, best row first.

`aiotb compare`, `Runs.summary`, the board and the report all show this one table. It reads each
run's hparams and status, the keys that are asked for, and the losses, which tell whether the run
has diverged. A run is read once, on a guess of what the sweep will be compared by. Only a run whose
guess was wrong, or that must be cut at a place that the others decide, is read again.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

from aiotb.format.points import Key, is_monitored
from aiotb.queries import conditions, grouping
from aiotb.queries.conditions import Condition
from aiotb.queries.grouping import MISSING, Group
from aiotb.queries.keys import (
    Pattern,
    in_order,
    insist_on_keys,
    interest,
    meant_by,
    only_key,
    some_names,
    suggestion,
)
from aiotb.queries.readings import Basis, Entry, Request, candidates, entry_of, in_split
from aiotb.queries.rows import Column, Row, against, falls_short, group_row, run_row, stragglers
from aiotb.queries.surveys import Survey, in_turn
from aiotb.reading.direction import direction
from aiotb.reading.opened import OpenRun
from aiotb.render.wording import apart, counted, label, place, some, tally

At: TypeAlias = float | str | Mapping[str, float]

_POSITIONS = {None: 0, "one seed": 0, "short": 1, "diverged": 2, "empty": 3}  # of marked rows
_ABOUT = "labels", "note", "group", "job_type"  # what a run's row takes from its profile
_LONGEST_NAME = 30  # characters, of a run in a note
_BAD_ENDINGS = "failed", "killed", "interrupted"


@dataclass(frozen=True)
class Question:
    """The fields are the flags of `aiotb compare`."""

    keys: Sequence[Pattern] = ()
    """The columns. The default is every key but the monitor's."""
    where: Sequence[str | Condition] = ()
    last: int = 1
    """How many points to average."""
    best: bool = False
    at: At | None = None
    """A place on the ranked key's axis, an axis and a place such as "tokens=2e9", or "common"."""
    over: Sequence[str] = ()
    group_by: Sequence[str] = ()
    baseline: Sequence[str] = ()
    """The conditions that single out one group."""
    sort: Pattern | None = None
    """The key to rank by. The default is the first column."""
    split: str | None = None
    higher_is_better: bool | None = None
    """Overrules the ranked key's direction."""
    rank: int | None = None
    left_out: Collection[str] = ()
    """Runs that are in no group, though they have their say in how the groups are formed."""

    def __post_init__(self) -> None:
        if not isinstance(self.last, Integral) or self.last < 1:
            raise ValueError(
                f"last must be a whole number of points, at least 1, not {self.last!r}"
            )
        if self.baseline and not (self.over or self.group_by):
            raise ValueError(
                "a baseline is a group of seeds: form groups with --over or --group-by"
            )
        _target(self.at)


class Leaderboard(NamedTuple):
    columns: list[Column]
    rows: list[Row]
    ranked: Column | None = None
    """None if no run has a scalar."""
    axis: str = "step"
    """What a row's `place` is on."""
    notes: Sequence[str] = ()
    """What was done, in sentences to show below the table."""

    def hparam_titles(self) -> dict[str, str]:
        """The title of each hparam: its name, or "hparams/<name>" if another column has that."""
        taken = {"name", "run", "status", "step", "mark", "verdict", self.axis}
        taken.update(
            each for each in _ABOUT if any(getattr(r.profile, each, None) for r in self.rows)
        )
        taken.update(column.title for column in self.columns)
        names = dict.fromkeys(name for row in self.rows for name in row.hparams)
        return {name: f"hparams/{name}" if name in taken else name for name in names}

    def ordered_by(self, title: str, descending: bool = False) -> "Leaderboard":
        """The same rows, sorted by a column that is no key: an hparam, "name" and so on."""
        hparams = {title: name for name, title in self.hparam_titles().items()}

        def value(row: Row) -> Any:
            if title in hparams:
                return row.hparams.get(hparams[title], MISSING)
            return getattr(row, title, getattr(row.profile, title, None))

        rows = sorted(self.rows, key=lambda row: grouping.order(value(row)), reverse=descending)
        return self._replace(rows=sorted(rows, key=lambda row: value(row) in (None, MISSING)))

    def as_json(self) -> list[dict[str, Any]]:
        """The rows as plain data, which `for_json` rids of NaN."""
        directions = {column.title: column.direction.higher_is_better for column in self.columns}
        shared = {"higher_is_better": directions, "ranked_by": self.ranked and self.ranked.title}
        return [self._as_json(row) | {"axis": self.axis, **shared} for row in self.rows]

    def _as_json(self, row: Row) -> dict[str, Any]:
        names = "name", "status", "step", "place", "hparams", "metrics", "mark"
        fields = {name: getattr(row, name) for name in names}
        if row.profile:
            return fields | {name: getattr(row.profile, name) for name in _ABOUT}
        fields |= {"std": row.std, "count": row.count, "runs": [run.name for run in row.members]}
        fields["left_out"] = {run.name: run.mark for run in row.members if run.mark}
        if row.is_baseline or row.versus_baseline is not None:
            versus = {title: each._asdict() for title, each in (row.versus_baseline or {}).items()}
            fields |= {"versus_baseline": versus or None, "verdict": self.verdict(row)}
        return fields

    def verdict(self, row: Row) -> str | None:
        """In a word or two, how a group stands to the baseline in the ranked key."""
        if row.is_baseline:
            return "baseline"
        if self.ranked and row.versus_baseline and self.ranked.title in row.versus_baseline:
            return row.versus_baseline[self.ranked.title].verdict(self.ranked.direction)
        return None


def leaderboard(
    runs: Mapping[str, OpenRun], question: Question, survey: Survey = in_turn
) -> Leaderboard:
    """`KeyError` or `ValueError` says in one line why a question has no answer."""
    runs = conditions.meeting(runs, question.where, survey)
    if not runs:
        return Leaderboard([], [])
    sweep = _Sweep(runs, question, survey)
    rows = sweep.rows(sweep.entries)
    if not sweep.ranked:
        return Leaderboard(sweep.columns, rows, notes=["No run has logged a scalar."])
    notes = [_on_ranking(question, sweep.ranked, sweep.axis, sweep.request.place)]
    if question.over or question.group_by:
        groups, on_groups = grouping.grouped(
            sweep.profiles.values(), over=question.over, group_by=question.group_by
        )
        kept = ([run for run in each.runs if run not in question.left_out] for each in groups)
        groups = [each._replace(runs=own) for each, own in zip(groups, kept, strict=True) if own]
        rows = [sweep.group_row(group) for group in groups]
        notes += [*_on_seeds(rows, runs), *on_groups]
        if sweep.has_cut_seeds:
            notes.append("Seeds that are all still running are taken where all of them have been.")
    elif short := [row.name for row in rows if row.mark == "short"]:
        notes.append(f"{counted(len(short), 'run')} did not get there: {_some_runs(short, runs)}.")
    if question.at is None:
        notes += sweep.on_budgets(rows)
    if question.baseline:
        baseline = _baseline(rows, runs, question.baseline, sweep.ranked, survey)
        rows = [against(baseline, row) for row in rows]
        notes.append("Each difference from the baseline has Welch's 95% interval.")
    rows.sort(key=partial(_position, sweep.ranked))
    return Leaderboard(sweep.columns, rows, sweep.ranked, sweep.axis, notes)


class _Sweep:
    """The entries of the runs, all read on one basis and up to one place."""

    def __init__(self, runs: Mapping[str, OpenRun], question: Question, survey: Survey) -> None:
        self._runs, self._survey = runs, survey
        axis, target = _target(question.at)
        self.request = Request(
            tuple(question.keys),
            question.sort,
            question.split,
            question.rank,
            question.last,
            question.best,
            Basis(None, axis, question.higher_is_better),
            None if isinstance(target, str) else target,
        )
        self.entries = self._read(runs, self.request)
        self.profiles = grouping.profiles_of({name: runs[name] for name in self.entries}, survey)
        self._hparams = grouping.differing({name: p.hparams for name, p in self.profiles.items()})
        self.columns, self.ranked = self._columns()
        self.axis, self.has_cut_seeds = "step", False
        if self.ranked:
            self._settle_basis(self.ranked)
        if self.ranked and target is not None:
            self._settle_place(self.ranked, is_common=target == "common")

    def _read(self, names: Iterable[str], request: Request) -> dict[str, Entry]:
        runs = {name: self._runs[name] for name in names}
        return self._survey(runs, request, partial(entry_of, request=request)) if runs else {}

    def _ask_again(self, is_stale: Callable[[Entry], bool], **changes: Any) -> None:
        self.request = self.request._replace(**changes)
        stale = [name for name, entry in self.entries.items() if is_stale(entry)]
        self.entries |= self._read(stale, self.request)

    def _columns(self) -> tuple[list[Column], Column | None]:
        """A column for each key that is meant, and the one that ranks the runs."""
        request, readings = self.request, [entry.readings for entry in self.entries.values()]
        found = {key for own in readings for key in own}
        with_points = {key for own in readings for key, each in own.items() if each.has_points}
        sort = [request.sort] if request.sort else []
        insist_on_keys([*request.patterns, *sort], found, self._runs.values())
        groups = [meant_by(pattern, found) for pattern in [*request.patterns, *sort]]
        if not request.patterns:
            groups.insert(0, [key for key in found if not is_monitored(key)])
        keys = [key for meant in groups for key in _by_interest(meant, with_points)]
        if request.split is not None and all(key.split != request.split for key in keys):
            raise ValueError(f"none of these keys has the split {request.split!r}")
        keys = in_split(list(dict.fromkeys(keys)), request.split)

        likeliest = sorted(candidates(keys, request), key=lambda key: key not in with_points)
        ranked = only_key(request.sort, likeliest) if request.sort else next(iter(likeliest), None)
        splits, columns = Counter(key.name for key in keys), {}
        for key in keys:
            definitions = (own[key].definition for own in readings if key in own)
            asked = request.basis.higher_is_better if key == ranked else None
            title = label(key) if splits[key.name] > 1 else key.name
            columns[key] = Column(title, key, direction(key.name, definitions, asked))
        return list(columns.values()), columns[ranked] if ranked else None

    def _settle_basis(self, ranked: Column) -> None:
        """Have every run on the ranked key, and on the axis that most of them give that key."""
        basis = self.request.basis._replace(key=ranked.key)
        self._ask_again(lambda entry: entry.basis.key != ranked.key, basis=basis)
        axes = Counter(entry.basis.axis for entry in self.entries.values() if entry.course)
        self.axis = basis.axis or (axes.most_common(1)[0][0] if axes else None) or "step"
        basis = Basis(ranked.key, self.axis, ranked.direction.higher_is_better)
        self._ask_again(lambda entry: entry.basis != basis, basis=basis)

    def _settle_place(self, ranked: Column, is_common: bool) -> None:
        """Find the common place if that is asked for, and refuse a place that tells nothing."""
        courses = {name: entry.course for name, entry in self.entries.items() if entry.course}
        if not courses:
            advice = suggestion(self.axis, some_names(self._runs.values()) - {self.axis})
            message = f"no run has {ranked.title} along the axis {self.axis!r}"
            raise ValueError("; ".join(filter(None, [message, advice])))
        if is_common:
            sound = [course for name, course in courses.items() if not self._ended_badly(name)]
            common = min(course.end for course in sound or courses.values())
            self._ask_again(lambda entry: not _ends_at(entry, common), place=common)
        there = f"{self.axis}={place(self.request.place)}"
        if all(entry.is_short for entry in self.entries.values()):
            furthest = place(max(course.end for course in courses.values()))
            raise ValueError(f"no run reached {there}: the furthest got to {furthest}")
        if all(entry.place is None for entry in self.entries.values()):
            raise ValueError(f"no run had logged {ranked.title} by {there}")

    def _ended_badly(self, name: str) -> bool:
        status = self.profiles[name].status if name in self.profiles else "failed"
        return status in _BAD_ENDINGS or self.entries[name].has_diverged

    def rows(self, entries: Mapping[str, Entry]) -> list[Row]:
        return [
            run_row(
                self.profiles[name], self._hparams[name], entry, self.columns, self.request.best
            )
            for name, entry in entries.items()
            if name in self.profiles
        ]

    def group_row(self, group: Group) -> Row:
        """Without a place to compare at, a group's seeds are held against each other."""
        rows = {row.name: row for row in self.rows({run: self.entries[run] for run in group.runs})}
        if self.request.place is None:
            seeds = {
                name: (row.status, course)
                for name, row in rows.items()
                if not row.mark and (course := self.entries[name].course)
            }
            short, common = stragglers(seeds)
            if common is not None:
                ahead = [name for name in seeds if not _ends_at(self.entries[name], common)]
                cut = self._read(set(ahead) - set(short), self.request._replace(place=common))
                rows |= {row.name: row for row in self.rows(cut)}
                self.has_cut_seeds |= len(seeds) - len(short) > 1
            rows |= {name: replace(rows[name], mark="short") for name in short}
        return group_row(group, list(rows.values()), self.request.best)

    def on_budgets(self, rows: Sequence[Row]) -> Iterator[str]:
        """A note if the ranked runs that have finished, or the seeds that count, ended apart.

        Other tools record no ending, so their runs are taken to have finished.
        """
        ended = [row for row in rows if not row.members and row.status in ("finished", "unknown")]
        seeds = [run for row in rows for run in row.members]
        courses = [
            course if self.request.best or run.place is None else course._replace(end=run.place)
            for run in [*ended, *seeds]
            if not run.mark and (course := self.entries[run.name].course)
        ]
        # A run that died or still runs is not expected to get as far, but it may have gone further.
        others = [row.place or 0 for row in rows if not (row.members or row.mark)]
        furthest = max([*(course.end for course in courses), *others], default=0)
        if any(falls_short(course, furthest) for course in courses):
            span = f"{place(min(course.end for course in courses))} to {place(furthest)}"
            yield f"The runs had unequal budgets ({self.axis} {span}): see --at common."


def _target(at: At | None) -> tuple[str | None, Any]:
    """The axis, if one is named, and the place: a number, "common" or None."""
    axis: str | None = None
    value: Any = at
    if isinstance(at, Mapping) and len(at) == 1:
        ((axis, value),) = at.items()
    elif isinstance(at, str):
        axis, _, value = (part.strip() for part in at.rpartition("="))
    if at is None or value == "common":
        return axis or None, value
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"a place is a number, such as 500 or tokens=2e9, or common, not {at!r}")
    return axis or None, int(number) if number.is_integer() else number


def _ends_at(entry: Entry, where: float) -> bool:
    """Whether the run's ranked key ends at this place, and none of its other keys goes on."""
    is_there = entry.course is not None and entry.course.end == where
    return is_there and entry.ends_with_ranked_key


def _by_interest(keys: Sequence[Key], with_points: set[Key]) -> list[Key]:
    """The keys, with each name's splits side by side. Names that have no points come last."""
    likeliest = sorted(keys, key=lambda key: (key not in with_points, interest(key)))
    names = {name: at for at, name in enumerate(dict.fromkeys(key.name for key in likeliest))}
    return sorted(keys, key=lambda key: (names[key.name], in_order(key)))


def _position(ranked: Column, row: Row) -> tuple[int, float]:
    """A sort key that puts the best row first. Ties keep their order."""
    value = row.metrics[ranked.title]
    if value is None or not math.isfinite(value):
        return _POSITIONS[row.mark], math.inf
    return _POSITIONS[row.mark], -value if ranked.direction.higher_is_better else value


def _baseline(
    groups: Sequence[Row],
    runs: Mapping[str, OpenRun],
    texts: Sequence[str],
    ranked: Column,
    survey: Survey,
) -> Row:
    """The group of that name, or else the one that has runs which meet the conditions."""
    name = ", ".join(texts)
    matching = [row for row in groups if row.name == name]  # "no dropout" is no condition
    if not matching:
        wanted = [condition for text in texts for condition in conditions.several(text)]
        chosen = conditions.meeting(runs, wanted, survey)
        matching = [row for row in groups if any(run.name in chosen for run in row.members)]
    if not matching:
        raise ValueError(f"the baseline {name} matches no group")
    if len(matching) > 1:
        differing = grouping.differing({row.name: row.hparams for row in matching}).values()
        apart_by = some(list(dict.fromkeys(hparam for own in differing for hparam in own)))
        raise ValueError(
            f"the baseline {name} matches {len(matching)} groups, which differ in {apart_by}: "
            "add a condition"
        )
    (baseline,) = matching
    seeds = 0 if _POSITIONS[baseline.mark] else baseline.count[ranked.title]
    others = [row.count[ranked.title] for row in groups if row is not baseline]
    if seeds < 2:
        left = "only one seed" if seeds else "no seed"
        raise ValueError(
            f"an interval takes two seeds, and the baseline {name} has {left} to count"
        )
    if max(others, default=0) < 2:
        reason = "no other group has more than one seed" if others else "there is no other group"
        raise ValueError(f"an interval takes two groups of two seeds, and {reason}")
    return baseline


def _on_ranking(question: Question, ranked: Column, axis: str, where: float | None) -> str:
    which = "best" if question.best else "last"
    points = (
        f"mean of the {which} {question.last:,} points" if question.last > 1 else f"{which} point"
    )
    if question.best and question.last > 1:
        points += " in a row"
    if where is not None:
        points += f" up to {axis}={place(where)}"
    return f"Ranked by {ranked.title}, {points}: {ranked.direction}."


def _on_seeds(groups: Sequence[Row], runs: Collection[str]) -> Iterator[str]:
    """Which seeds the means leave out. A group with none to count has a mark of its own."""
    averaged = [row for row in groups if not _POSITIONS[row.mark]]
    if left_out := [run for row in averaged for run in row.members if run.mark]:
        marks = tally(str(run.mark) for run in left_out)
        names = _some_runs([run.name for run in left_out], runs)
        yield f"Left out of the means: {marks} ({names})."


def _some_runs(names: Sequence[str], among: Collection[str]) -> str:
    """The first few of these runs, each by the part that tells it from all the others."""
    short = dict(zip(among, apart(list(among), _LONGEST_NAME), strict=True))
    most = 3 if max(map(len, names)) < _LONGEST_NAME / 2 else 1
    return some([short[name] for name in names], most)
