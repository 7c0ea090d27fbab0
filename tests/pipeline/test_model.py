"""Random histories of a run against a plain model: what was accepted is what is read."""

import asyncio
import contextlib
import shutil
import tempfile

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import aiotb
from tests.support.disks import Disk
from tests.support.runs import curve, shown

KEYS = [("a", None), ("b", "train"), ("b", "valid")]
producers = st.lists(st.tuples(st.sampled_from(KEYS), st.integers(1, 12)), min_size=1, max_size=4)


class Histories(RuleBasedStateMachine):
    @initialize(
        layout=st.sampled_from(["key", "split", "run"]), capacity=st.sampled_from([1, 5, 99])
    )
    def open(self, layout, capacity):
        self.patches = pytest.MonkeyPatch()
        self.disk = Disk(self.patches)
        self.path, self.options = tempfile.mkdtemp(), {"layout": layout, "capacity": capacity}
        self.model = {key: [] for key in KEYS}
        self.checkpoints, self.values = [], iter(range(10**9))
        self.begin_attempt(back=0)

    def begin_attempt(self, back, **options):
        self.logger = aiotb.Logger(self.path, **self.options, **options)
        self.logger.sync.__enter__()
        self.next_step = {
            key: max((step for step, _ in points), default=-1) + 1 - back
            for key, points in self.model.items()
        }
        self.restarted, self.accepted = set(), 0
        self.first_value = next(self.values)

    def accept(self, key, step, value):
        if key not in self.restarted:
            self.restarted.add(key)
            self.model[key] = [point for point in self.model[key] if point[0] < step]
        # A step that an earlier attempt has too is replaced.
        self.model[key] = [p for p in self.model[key] if p[0] != step or p[1] > self.first_value]
        self.model[key].append((step, value))
        self.accepted += 1

    async def produce(self, key, points):
        for _ in range(points):
            step, value = self.next_step[key], next(self.values)
            self.next_step[key] += 1
            with contextlib.suppress(aiotb.WriteError):
                await self.logger.scalar(key[0], value, step, split=key[1])
                self.accept(key, step, value)

    @rule(producers=producers, cancel_after=st.none() | st.integers(0, 30))
    def run_producers(self, producers, cancel_after):
        async def main():
            tasks = [asyncio.create_task(self.produce(*each)) for each in dict(producers).items()]
            if cancel_after is not None:
                for _ in range(cancel_after):
                    await asyncio.sleep(0)
                for task in tasks:
                    task.cancel()
            await asyncio.wait(tasks)
            assert all(task.cancelled() or task.exception() is None for task in tasks)

        asyncio.run(main())
        assert self.logger.stats().accepted == self.accepted

    @precondition(lambda self: self.restarted and self.disk.room is None)
    @rule(back=st.integers(1, 5))
    def log_an_earlier_step(self, back):
        self.flush()
        key, value = min(self.restarted, key=str), next(self.values)
        self.logger.sync.scalar(key[0], value, step := self.next_step[key] - back, split=key[1])
        self.accept(key, step, value)

    @rule(room=st.none() | st.integers(0, 400))
    def change_the_disk(self, room):
        self.disk.room = room

    @rule()
    def flush(self):
        try:
            self.logger.sync.flush()
        except aiotb.WriteError as error:
            assert self.disk.room == 0
            assert error.unwritten == self.accepted - self.logger.stats().written  # noqa: PT017
        else:
            self.check()

    @precondition(lambda self: self.disk.room is None)
    @rule()
    def checkpoint(self):
        model = {key: points.copy() for key, points in self.model.items()}
        self.checkpoints.append((self.logger.sync.checkpoint(), model))

    @rule(back=st.integers(0, 6))
    def resume(self, back):
        self.close()
        self.begin_attempt(back)

    @precondition(lambda self: self.checkpoints)
    @rule(data=st.data())
    def rewind(self, data):
        self.close()
        position, model = self.checkpoints[data.draw(st.integers(0, len(self.checkpoints) - 1))]
        self.model = {key: points.copy() for key, points in model.items()}
        self.begin_attempt(back=0, rewind_to=position)

    def close(self):
        self.disk.room = None
        self.logger.sync.flush()
        self.logger.sync.close()
        assert self.logger.stats().written == self.accepted
        self.check()
        shown(self.path)  # asserts that every record of every file is intact

    def check(self):
        stored = aiotb.read(self.path).keys()
        for key, points in self.model.items():
            expected = sorted(points, key=lambda point: point[0])
            assert (curve(self.path, *key) if key in stored else []) == expected

    def teardown(self):
        if hasattr(self, "logger"):
            try:
                self.close()
            finally:
                self.patches.undo()
                shutil.rmtree(self.path)


TestHistories = Histories.TestCase
TestHistories.settings = settings(max_examples=40, stateful_step_count=20)
