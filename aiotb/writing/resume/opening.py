"""Opening a run: listing it, checking that the options fit it, and rewinding it if asked.

No record is written here. Those of a rewind only join `pending`, so an opening that is refused
or that fails leaves the run as it was.
"""

from collections.abc import Callable, Mapping
from typing import Any

from aiotb.attempts.jobs import Jobs
from aiotb.attempts.journals import Journal
from aiotb.errors import RefusalError
from aiotb.format import hparams
from aiotb.format.points import NO_EPOCH
from aiotb.messages import log
from aiotb.pipeline.shared.setup import Setup
from aiotb.reading.event_file import EventFile
from aiotb.render.wording import some
from aiotb.settings.options import Checkpoint
from aiotb.storage import naming
from aiotb.writing.directories import Directories
from aiotb.writing.outputs import Output
from aiotb.writing.resume import checkpoints
from aiotb.writing.resume.past import Past, outline_of
from aiotb.writing.resume.rewind import OthersPosition, OwnPosition, Rewind, Step, Target

_MOST_NAMED = 10  # hparams in a warning
_HEAD_OF_A_FILE = 1 << 18  # bytes


class Opening:
    """Making one opens the run. `advance` is called now and then, if that takes long."""

    def __init__(self, setup: Setup, pending: dict[Output, None], advance: Callable[[], None]):
        self._setup, self._advance = setup, advance
        store, options = setup.store, setup.options
        if store.is_write_only and (options.rewind_to is not None or options.mode == "new"):
            raise ValueError('rewind_to and mode="new" need the right to list the run')
        self.directories = Directories(setup, pending, advance)
        self.gone_ranks: list[Directories] = []
        """Rank 0 rewinds the ranks that its job no longer has."""
        self.other_ranks: set[int] = set()  # that have a directory
        self.epochs = setup.epochs
        if setup.guest:
            self._begin_as_guest()
        else:
            self._begin()

    def _begin(self) -> None:
        store, options = self._setup.store, self._setup.options
        self.other_ranks = self.directories.ranks_met
        if options.rank:
            matches = map(naming.RANK_DIRECTORY.fullmatch, store.names(""))
            self.other_ranks = {int(match[1]) for match in matches if match} - {options.rank}
        jobs = Jobs(store)
        if options.mode == "new":
            self._refuse_an_old_run(jobs)
        if options.world_size != 1 or self.other_ranks:
            if jobs.are_unrecorded and not store.is_write_only:
                jobs = self._count_earlier_jobs()
            self.directories.job = jobs.joined_by(options.rank, options.world_size)
        is_leader = options.rank == 0 and options.world_size > 0
        gone = sorted(rank for rank in self.other_ranks if is_leader and rank >= options.world_size)
        if options.rewind_to is not None:
            self.gone_ranks = [self.directories.of_rank(rank) for rank in gone]
            for directories in (*self.gone_ranks, self.directories):
                self._rewind(directories, options.rewind_to)
        if gone:
            log.warning(
                "%s was written by %d more ranks. Where a key restarts, theirs is superseded too.",
                store.location,
                len(gone),
            )
        if options.hparams is not None and options.rank == 0:
            before = jobs.last_hparams()
            if before is None:
                before = self._hparams_of_format_1()
            if before is not None:
                self._warn_of_changes(before, options.hparams)
            self.directories.of("").add(hparams.records(self._setup.opened, options.hparams))

    def _count_earlier_jobs(self) -> Jobs:
        """A copy such as `cp -r run/*` has no journals, but its files still number their jobs."""
        store, own = self._setup.store, self._setup.options.rank
        others = (Past(store, outline_of(store, rank)) for rank in (self.other_ranks | {0}) - {own})
        newest = {
            naming.mark_in(earlier.newest): earlier.file(earlier.newest)
            for past in (self.directories.past, *others)
            for earlier in past.homes.values()
        }
        headers = (Journal(store, file.path, file.size).header for file in newest.values())
        count = max((header.job for header in headers), default=0)
        jobs = Jobs(store)  # listed after the files, since a fellow rank writes its journal first
        if count and jobs.are_unrecorded:
            jobs.record_earlier(count)
        return jobs

    def _begin_as_guest(self) -> None:
        store = self._setup.store
        checkpoints.announce_guest(store)
        if self._setup.options.world_size != 1:
            self.directories.job = Jobs(store).latest()

    def _refuse_an_old_run(self, jobs: Jobs) -> None:
        """The files are listed before the journals, since a rank writes its journal first."""
        store, options = self._setup.store, self._setup.options
        others = (self.other_ranks | {0}) - {options.rank}
        has_files = bool(self.directories.past.homes)
        if not has_files and not jobs.is_first_job_under_way(options.rank, options.world_size):
            has_files = any(Past(store, outline_of(store, rank)).homes for rank in others)
            has_files &= not Jobs(store).is_first_job_under_way(options.rank, options.world_size)
        if has_files:
            raise RefusalError(
                FileExistsError(
                    f"{store.location} holds a run already: choose another path, or pass "
                    'mode="resume" to go on with it'
                )
            )

    def _rewind(self, directories: Directories, to: Checkpoint | int) -> None:
        if not directories.past.homes:
            return
        rank, saved = directories.setup.options.rank, checkpoints.Saved()
        target: Target
        if isinstance(to, int):
            target = Step(to)
        else:
            saved = checkpoints.load(self._setup.store, to, rank)
            if saved.is_known and to["rank"] == rank:
                target = OwnPosition(saved)
            else:
                target = OthersPosition(saved, to, directories.past)
        rewind = Rewind(directories, target, self._advance)
        rewind.apply()
        if directories is self.directories:
            epochs = rewind.epochs if saved.epochs is None else saved.epochs
            self.epochs = {split: epoch for split, epoch in epochs.items() if epoch != NO_EPOCH}

    def _hparams_of_format_1(self) -> dict[str, Any] | None:
        """Such an attempt has no journal. Its hparams begin its file at the top of the run."""
        top = naming.Home.of(self._setup.options.layout, "")
        earlier = self.directories.past.homes.get(top)
        if earlier is None:
            return None
        file = earlier.file(earlier.newest)
        return EventFile(file.store, file.path, min(file.size, _HEAD_OF_A_FILE)).contents.hparams

    def _warn_of_changes(self, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
        changes = [
            f"{name} was {was} and is {is_now}"
            for name, (was, is_now) in hparams.changes(before, now).items()
        ]
        if changes:
            log.warning(
                "Resuming %s with other hparams: %s. If it starts from the beginning, it is taken "
                "for another experiment, and all earlier points are set aside. To keep the two "
                'apart, give each a path of its own; mode="new" refuses one that is taken.',
                self._setup.store.location,
                some(changes, _MOST_NAMED, separator="; "),
            )
