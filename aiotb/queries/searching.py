"""What somebody types into a search box: words, phrases in quotes, and conditions."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, get_args

from aiotb.attempts.status import Status
from aiotb.queries import conditions, grouping
from aiotb.queries.surveys import Survey
from aiotb.reading.listing import matches
from aiotb.reading.opened import OpenRun
from aiotb.render.wording import setting

_TERM = re.compile(
    r"""
    (?P<column> "[^"]*" | [^\s"<>=!]+ (?:\ \([^()]*\))? ) \s* (?P<relation> [<>=!]+ ) \s*
        (?P<value> "[^"]*" | '[^']*' | \[[^][]*\] | \([^()]*\) | \S* )
    | " (?P<phrase> [^"]* ) "?
    | \S+
    """,
    re.VERBOSE,
)
_MOST_SUGGESTIONS = 10


class Terms(NamedTuple):
    words: list[str]
    conditions: list[str]

    def are_in(self, text: str) -> bool:
        """Whether the text holds every word, in any letter case."""
        folded = text.casefold()
        return all(word.casefold() in folded for word in self.words)


class Suggestion(NamedTuple):
    text: str
    filter: str
    """All that the box holds once it is taken."""


def terms_of(typed: str, is_column: Callable[[str], bool] = lambda name: True) -> Terms:
    """A condition that has no value yet is still being typed, and is passed over."""
    terms = Terms([], [])
    for term in _TERM.finditer(typed):
        column = (term["column"] or "").strip('"')
        if term["phrase"] is not None:
            terms.words.append(term["phrase"])
        elif not (column and is_column(column)):
            terms.words.extend(term[0].split())
        elif term["value"]:
            terms.conditions.append(f"{column}{term['relation']}{term['value'].rstrip(',')}")
    if terms.conditions and "or" in terms.words:
        raise ValueError("every term must be met, so there is no 'or'")
    fillers = ("and", ",") if terms.conditions else ()
    return terms._replace(words=[word for word in terms.words if word not in fillers])


def runs_found(runs: Mapping[str, OpenRun], typed: str, survey: Survey) -> dict[str, OpenRun]:
    """The runs that meet the conditions, and have the words in their names."""
    terms = terms_of(typed)
    meeting = conditions.meeting(runs, terms.conditions, survey)
    return {name: run for name, run in meeting.items() if terms.are_in(name)}


def names_found(names: Collection[str], typed: str) -> list[str]:
    """The names of keys that any term means: exactly, as a group or a glob, or else as a part."""

    def meant_by(term: str) -> list[str]:
        if term in names:
            return [term]
        matching = [name for name in names if matches(name.casefold(), term.casefold())]
        return matching or [name for name in names if term.casefold() in name.casefold()]

    whole = typed.strip()
    terms = [whole] if whole in names else re.findall(r"[^\s,]+", whole)
    found = {name for term in terms for name in meant_by(term)}
    return [name for name in names if name in found or not terms]


def suggestions(
    typed: str, profiles: Collection[grouping.Profile], likely: Iterable[str]
) -> list[Suggestion]:
    """What the last term of a filter of runs might become: a column, or one of its values.

    The `likely` columns, such as the keys and the hparams that differ, come before the others.
    """
    last = [None, *_TERM.finditer(typed)][-1]
    if last is None or (typed[-1].isspace() and last["value"] != ""):
        return _columns(typed, "", profiles, likely)
    if not last["column"]:
        return _columns(typed[: last.start()], last[0].strip('"'), profiles, likely)

    column = grouping.column_named(last["column"].strip('"'), grouping.hparam_names(profiles))
    if column in (None, "step"):
        return []
    values = [profile.value(column) for profile in profiles]
    if column == "label":
        values = [label for labels in values for label in labels]
    known = (value for value in values if value is not grouping.MISSING)
    texts = (
        get_args(Status) if column == "status" else map(setting, sorted(known, key=grouping.order))
    )
    before, begun = typed[: last.start("value")], last["value"].strip('"')
    found = [text for text in dict.fromkeys(texts) if begun in text]
    if begun in found:
        return []
    return [Suggestion(text, f"{before}{_quoted(text)} ") for text in found[:_MOST_SUGGESTIONS]]


def _columns(
    before: str, begun: str, profiles: Collection[grouping.Profile], likely: Iterable[str]
) -> list[Suggestion]:
    """Names that begin so come before those that only hold it."""
    hparams = sorted(grouping.hparam_names(profiles))
    names = dict.fromkeys(["status", "label", *likely, *grouping.OWN_COLUMNS, *hparams])
    found = [name for name in names if begun.casefold() in name.casefold()]
    found.sort(key=lambda name: not name.casefold().startswith(begun.casefold()))
    return [Suggestion(name, f"{before}{_quoted(name)}=") for name in found[:_MOST_SUGGESTIONS]]


def _quoted(text: str) -> str:
    return f'"{text}"' if re.search(r"[\s<>=!]|^$", text) else text
