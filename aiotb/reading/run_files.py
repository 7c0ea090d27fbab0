"""The files of one run, and what they hold under each key. `Run` is the public face of this."""

import contextlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from aiotb.attempts.journals import Journal, journals_by_folder
from aiotb.errors import DamageWarning
from aiotb.format import hparams
from aiotb.format.points import Key, Kind
from aiotb.messages import warn
from aiotb.reading import stored
from aiotb.reading.event_file import EventFile
from aiotb.reading.listing import Listing, event_files, root_of, several_runs
from aiotb.reading.metric_files.metric_file import metric_file_of
from aiotb.reading.reducing import reduced_series
from aiotb.reading.series import Series
from aiotb.reading.text_logs import TextLogs, spelled
from aiotb.storage import Store

_MOST_REPORTS = 10  # for one file in one call


class RestartWarning(UserWarning):
    """Another producer's file goes back over a key's steps, and was taken for a restart."""


class RunFiles:
    """A run's event files, text logs and journals or, if it has no such logs, its metric file."""

    def __init__(self, store: Store, sizes: dict[str, int], raw: bool = False) -> None:
        self.store, self.sizes, self.raw = store, sizes, raw
        files = event_files(store, sizes)
        self.listing = Listing(_of_one_run(files, store))
        others = sorted(sizes.keys() - {file.path for file in files})
        self.text_logs = TextLogs(store, others, beside_events=bool(files))
        has_journals = any(path.endswith(".journal") for path in others)
        has_other_logs = files or has_journals or self.text_logs.has_epochs()
        self.metric_file = None if has_other_logs else metric_file_of(store, sizes)

    @cached_property
    def journals(self) -> list[list[Journal]]:
        return journals_by_folder(self.store, self.sizes)

    def hparams_of(self, journal: Journal) -> dict[str, Any]:
        """The hparams of one attempt, or an empty dict."""
        note = journal.last_note("hparams")
        if note:
            return hparams.from_note(note)
        return self._verbatim_hparams.get(journal.attempt, {})

    @cached_property
    def _verbatim_hparams(self) -> dict[str, dict[str, Any]]:
        """The hparams of each `SummaryWriter`, by attempt. They are in its event files alone."""
        by_attempt = {}
        for file in self.listing.files:
            with contextlib.suppress(FileNotFoundError):  # deleted since it was listed
                if file.home is None and file.contents.hparams:
                    by_attempt[file.account.attempt] = file.contents.hparams
        return by_attempt

    def keys(self, kind: Kind, files: Sequence[EventFile] | None = None) -> list[Key]:
        """The keys of this kind, sorted. With `files`, the other event files are not opened."""
        files = self.listing.files if files is None else files
        keys = {key for file in files for key, held in file.labels if held == kind}
        in_text = self.text_logs.keys() if kind == "scalar" else []
        if in_text:  # a key that is logged both ways is listed once, as its events spell it
            keys |= set(in_text) - set(map(spelled, keys))
        if kind == "scalar" and self.metric_file:
            keys.update(self.metric_file.keys())
        return sorted(keys, key=lambda key: (key.name, key.split or ""))

    def series_in_text(self, key: Key, rank: int | None, *, raw: bool) -> Series | None:
        """A curve that no event file holds, from a metric file or from Burn's logs."""
        series = self.metric_file.series(key, rank, raw=raw) if self.metric_file else None
        return self.text_logs.series(key, rank, raw=raw) if series is None else series

    def reduced_block_by_block(self, key: Key, rank: int | None) -> Series | None:
        """The curve of a reduced key whose contributions are too many to hold, or else None."""
        if self.raw:
            return None
        series = reduced_series(key, lambda key: _of_rank(self.listing.candidates(key), rank), rank)
        if series is not None:
            report_damage(_of_rank(self.listing.candidates(key), rank))
        return series

    def find(self, key: Key, kind: Kind, rank: int | None) -> stored.Stored | None:
        """The key's surviving points or, if the run is raw, all. None if it was never logged."""
        found = stored.load(key, kind, lambda key: _of_rank(self.listing.candidates(key), rank))
        if not found.parts and not _any_holds(found.files, key, kind):
            # A renamed file no longer says what it holds, so the whole run is the last resort.
            found = stored.load(key, kind, lambda _: _of_rank(self.listing.files, rank))
        report_damage(found.files)
        if rank is not None:
            found = found._replace(parts=[part for part in found.parts if part.file.rank == rank])
        ranks_files = (file for file in found.files if rank in (None, file.rank))
        if not found.parts and not _any_holds(ranks_files, key, kind):
            return None
        if not self.raw:
            found = found.surviving()
            for message in found.inferred:
                warn(message, RestartWarning)
        return found


def _any_holds(files: Iterable[EventFile], key: Key, kind: Kind) -> bool:
    return any((key, kind) in file.labels for file in files)


def _of_one_run(files: list[EventFile], store: Store) -> list[EventFile]:
    """The files less those of nested runs. `ValueError` if the store is a folder of runs."""
    roots = [root_of(file) for file in files]
    runs = sorted({root for root in roots if root is not None})
    if "" in runs:  # other runs may be nested in this one
        return [file for file, root in zip(files, roots, strict=True) if not root]
    if runs:  # other producers' files beside it are runs too
        outside = (file for file in files if not f"{file.directory}/".startswith(f"{runs[0]}/"))
        runs = sorted({*runs, *(file.directory or "." for file in outside if file.home is None)})
    if len(runs) > 1:
        raise several_runs(store, runs)
    return files


def _of_rank(files: Sequence[EventFile], rank: int | None) -> Sequence[EventFile]:
    """The files of a rank, and those of rank 0, whose notes supersede the ranks that are gone."""
    return files if rank is None else [file for file in files if file.hinted_rank in (0, rank)]


def report_damage(files: Iterable[EventFile]) -> None:
    for file in files:
        reports = file.damage_reports()
        if len(reports) > _MOST_REPORTS:
            del reports[_MOST_REPORTS:]
            reports[-1] += ", and in more places that `aiotb check` lists"
        for report in reports:
            warn(report, DamageWarning)
