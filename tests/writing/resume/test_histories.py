"""Random lives of a run against a plain model. `read` and `follow` must both agree with it."""

import itertools
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import aiotb
from aiotb.reading.following import Poller
from aiotb.storage import store_at
from aiotb.writing import directories
from tests.support.buckets import Bucket

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*restarts")]

LAG = 2
PLAIN, OTHER, SUMMED = KEYS = [("loss", "train"), ("lr", None), ("reward", "train")]
STEPS = range(6)  # few, so that calls often meet at one step
call = st.tuples(st.sampled_from(KEYS), st.sampled_from(STEPS), st.booleans())
calls = st.lists(call, min_size=1, max_size=8)
layouts = st.sampled_from(["key", "split", "run"])
launches = {
    "killed": st.booleans(),
    "world_size": st.sampled_from([1, 1, 2, 3]),
    "calls": calls,
    "layout": st.none() | layouts,  # None keeps the last
}


class Model:
    """The points that count, each as (attempt, rank, key, step, value)."""

    def __init__(self):
        self.points, self.attempt = [], 0

    def begin(self, world_size, rewound):
        self.attempt += 1
        self.world_size, self.rewound, self.first_steps = world_size, rewound, {}

    def log(self, rank, key, step, value):
        first = self.first_steps.setdefault((rank, key), step)
        if self.rewound:
            self.drop(key, {rank}, lambda at: at == step and key != SUMMED)
        elif step >= first - (LAG if key == SUMMED else 0):
            self.drop(key, {rank}, lambda at: at >= step)
        else:
            self.drop(key, {rank}, lambda at: at == step)
        self.points.append((self.attempt, rank, key, step, value))

    def append(self, key, step, value):
        self.points.append((self.attempt, 0, key, step, value))

    def drop(self, key, ranks, is_hit):
        if 0 in ranks:  # the ranks that are gone follow rank 0
            ranks = ranks | set(range(self.world_size, 3))
        self.points = [
            (attempt, rank, its_key, step, value)
            for attempt, rank, its_key, step, value in self.points
            if not (attempt < self.attempt and rank in ranks and its_key == key and is_hit(step))
        ]

    def rewind(self, step):
        self.points = [point for point in self.points if point[3] <= step]

    def curves(self):
        found = defaultdict(list)
        for _, rank, key, step, value in self.points:
            found[key, rank].append((step, value))
        return {place: sorted(points) for place, points in found.items()}


class Lives(RuleBasedStateMachine):
    @initialize(
        layout=layouts,
        in_bucket=st.booleans(),
        world_size=st.integers(1, 3),
        calls=calls,
    )
    def first_launch(self, layout, in_bucket, world_size, calls):
        self.folder, self.bucket = tempfile.mkdtemp(), Bucket()
        self.path = f"{self.bucket.url}/run" if in_bucket else f"{self.folder}/run"
        self.layout, self.model, self.values = layout, Model(), itertools.count(1)
        self.patches, self.skew, self.positions = pytest.MonkeyPatch(), 0, []
        for module in (directories, aiotb.pipeline.launch, aiotb.pipeline.caller.session):
            self.patches.setattr(module, "time", lambda: time.time() + self.skew)
        self.follower, self.followed = Poller(store_at(self.path)), defaultdict(list)
        self.loggers, self.clock_has_jumped = [], False
        self.launch(world_size, calls)

    def open(self, **options):
        logger = aiotb.SyncLogger(self.path, layout=self.layout, flush_interval=3600, **options)
        is_defined = any(point[1:3] == (logger.rank, SUMMED) for point in self.model.points)
        if not is_defined or next(self.values) % 2:  # or else the earlier definition holds
            logger.define("reward", reduce=("sum", "count"), lag=LAG)
        return logger

    def launch(self, world_size, calls, layout=None, rewind_to=None, backwards=False):
        self.layout = layout or self.layout
        self.model.begin(world_size, rewound=rewind_to is not None)
        ranks = sorted(range(world_size), reverse=backwards)
        opened = {n: self.open(rank=n, world_size=world_size, rewind_to=rewind_to) for n in ranks}
        self.loggers = [opened[rank] for rank in range(world_size)]
        self.read()
        self.log(calls)

    def end(self, killed):
        """What a kill leaves is what had been flushed, with no closing."""
        for logger in self.loggers:
            logger.flush()
        if not killed or "://" in self.path:
            for logger in self.loggers:
                logger.close()
            return
        shutil.copytree(self.path, f"{self.folder}/left")
        for logger in self.loggers:
            logger.close()
        shutil.rmtree(self.path)
        shutil.move(f"{self.folder}/left", self.path)

    @rule(calls=calls)
    def log(self, calls):
        for key, step, flushes in calls:
            for logger in self.loggers:
                value = next(self.values)
                logger.scalar(key[0], value, step, split=key[1])
                self.model.log(logger.rank, key, step, value)
                if flushes:
                    logger.flush()

    @rule(calls=calls)
    def append(self, calls):
        with self.open(mode="append") as appender:
            for key, step, _ in calls:
                value = next(self.values)
                appender.scalar(key[0], value, step, split=key[1])
                self.model.append(key, step, value)

    @rule(seconds=st.sampled_from([-86400, -60, 60, 86400]))
    def jump_the_clock(self, seconds):
        self.skew += seconds
        self.clock_has_jumped = True

    @precondition(lambda self: len(self.loggers) == 1)
    @rule()
    def checkpoint(self):
        self.positions.append((self.loggers[0].checkpoint(), self.model.points.copy()))

    @rule(**launches, backwards=st.booleans())
    def resume(self, killed, world_size, calls, layout, backwards):
        self.end(killed)
        self.launch(world_size, calls, layout, backwards=backwards)

    @precondition(lambda self: "://" not in self.path)
    @rule(**launches, backwards=st.booleans())
    def resume_a_copy_without_hidden_files(self, killed, world_size, calls, layout, backwards):
        self.end(killed)
        for hidden in Path(self.path).glob(".*"):
            shutil.rmtree(hidden)
        self.positions.clear()
        self.launch(world_size, calls, layout, backwards=backwards)

    @precondition(lambda self: not self.clock_has_jumped)  # its restarts go by the clock
    @rule(**launches, steps=st.sets(st.sampled_from(STEPS), min_size=1))
    def resume_after_a_summary_writer(self, killed, world_size, calls, layout, steps):
        self.end(killed)
        self.model.begin(world_size=1, rewound=False)
        with aiotb.SummaryWriter(self.path) as writer:
            for step in sorted(steps):
                value = next(self.values)
                writer.add_scalar(OTHER[0], value, step)
                self.model.log(0, OTHER, step, value)
        self.launch(world_size, calls, layout)

    @rule(**launches, step=st.sampled_from([*STEPS, -1]))
    def rewind_to_a_step(self, killed, world_size, calls, layout, step):
        self.end(killed)
        self.model.rewind(step)
        self.launch(world_size, calls, layout, rewind_to=step)

    @precondition(lambda self: self.positions)
    @rule(**launches, which=st.integers(0, 9))
    def rewind_to_a_position(self, killed, world_size, calls, layout, which):
        self.end(killed)
        position, points = self.positions[which % len(self.positions)]
        self.model.points = points.copy()
        self.launch(world_size, calls, layout, rewind_to=position)

    @rule()
    def follow(self):
        for logger in self.loggers:
            logger.flush()
        for update in itertools.chain.from_iterable(self.follower.poll()):
            held = self.followed[update.key, update.rank]
            if update.restart is not None:
                held[:] = [point for point in held if point[0] < update.restart]
            held += zip(update.steps.tolist(), update.values.tolist(), strict=True)
        followed = {place: sorted(points) for place, points in self.followed.items() if points}
        assert followed == self.model.curves()

    @invariant()
    def read(self):
        for logger in self.loggers[1:]:
            logger.flush()
        run, expected = self.loggers[0].read(), self.model.curves()
        for key in set(KEYS) & set(run.keys()) | {key for key, _ in expected}:
            for rank in run.scalars(*key).ranks:
                series = run.scalars(*key, rank=rank)
                found = sorted(zip(series.steps.tolist(), series.values.tolist(), strict=True))
                points = expected.pop((key, rank), [])
                assert found == (summed(points) if key == SUMMED else points)
        assert not expected

    def teardown(self):
        if hasattr(self, "loggers"):
            try:
                self.follow()
            finally:
                self.end(killed=False)
                self.patches.undo()
                shutil.rmtree(self.folder)


def summed(points):
    by_step = itertools.groupby(points, key=lambda point: point[0])
    return [(step, sum(value for _, value in group)) for step, group in by_step]


TestLives = Lives.TestCase
TestLives.settings = settings(max_examples=24, stateful_step_count=16)
