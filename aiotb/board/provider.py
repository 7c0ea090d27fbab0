"""What TensorBoard's own tabs ask, answered by aiotb's reader.

TensorBoard knows runs and tags. A key `Key(name, split)` of the run `r` is the tag `name` of its
run `r/split`, or of `r` if there is no split. Every method may be called on any thread.
"""

import base64
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
from tensorboard import errors
from tensorboard.data import provider

from aiotb.board import stock
from aiotb.board.records import Blob, Records, plugins_of, records_for, spread
from aiotb.board.snapshot import Snapshot
from aiotb.board.sweep import Sweep, answers, survey
from aiotb.format import events, hparams
from aiotb.format.points import Array, Key
from aiotb.reading.series import Series
from aiotb.reading.stored import Stub
from aiotb.render.thinning import fair_sample

T = TypeVar("T")
ByRunAndTag: TypeAlias = dict[str, dict[str, T]]
Filter: TypeAlias = provider.RunTagFilter | None

_SURVEY_SECONDS = 1.5
_MOST_FILTERED_TAGS = 4  # with more, it is quicker to list all of a run's keys
_NO_BLOB = "none"
_UNKNOWN_EXTENT = {"max_step": 0, "max_wall_time": 0.0}  # no tab looks at it


class Provider(provider.DataProvider):
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep

    def experiment_metadata(self, ctx: object = None, **_: object) -> provider.ExperimentMetadata:
        return provider.ExperimentMetadata(data_location=self._sweep.location)

    def list_plugins(self, ctx: object = None, **_: object) -> set[str]:
        """The page waits for this, so in a large sweep it speaks for the runs surveyed so far."""
        with self._sweep.reading() as snapshots:
            return survey(snapshots.values(), plugins_of, _SURVEY_SECONDS)[0]

    def list_runs(self, ctx: object = None, **_: object) -> list[provider.Run]:
        with self._sweep.reading() as snapshots:
            names = dict.fromkeys(
                snapshot.name_with(split)
                for snapshot, splits in answers(snapshots.values(), lambda each: each.splits)
                for split in splits or [None]
            )
        # TensorBoard sorts runs by their start, and ours are in order already.
        return [provider.Run(name, name, position) for position, name in enumerate(names)]

    def list_scalars(
        self, ctx: object = None, *, run_tag_filter: Filter = None, **_: object
    ) -> ByRunAndTag[provider.ScalarTimeSeries]:
        def describe(snapshot: Snapshot, key: Key) -> provider.ScalarTimeSeries:
            definition = snapshot.definitions.get(key.name)
            description = events.description_of(definition) if definition else ""
            return provider.ScalarTimeSeries(
                plugin_content=b"", description=description, display_name="", **_UNKNOWN_EXTENT
            )

        return self._of_scalars(run_tag_filter, describe)

    def read_scalars(
        self, ctx: object = None, *, downsample: int, run_tag_filter: Filter = None, **_: object
    ) -> ByRunAndTag[list[provider.ScalarDatum]]:
        def read(snapshot: Snapshot, key: Key) -> list[provider.ScalarDatum]:
            series = snapshot.run.scalars(*key)
            return _data(series, fair_sample(series.values, downsample))

        return self._of_scalars(run_tag_filter, read)

    def read_last_scalars(
        self, ctx: object = None, *, run_tag_filter: Filter = None, **_: object
    ) -> ByRunAndTag[provider.ScalarDatum | None]:
        def read(snapshot: Snapshot, key: Key) -> provider.ScalarDatum | None:
            def work_out() -> provider.ScalarDatum | None:
                return next(iter(_data(snapshot.run.scalars(*key), slice(-1, None))), None)

            return snapshot.run.remembered(("last", key), work_out)

        return self._of_scalars(run_tag_filter, read)

    def list_tensors(
        self, ctx: object = None, *, plugin_name: str, run_tag_filter: Filter = None, **_: object
    ) -> ByRunAndTag[provider.TensorTimeSeries]:
        if plugin_name == "hparams":
            return self._gather(run_tag_filter, _trial, lambda _, series: series)
        return self._of_records(
            plugin_name, run_tag_filter, lambda each: provider.TensorTimeSeries(**_about(each))
        )

    def read_tensors(
        self,
        ctx: object = None,
        *,
        plugin_name: str,
        downsample: int,
        run_tag_filter: Filter = None,
        **_: object,
    ) -> ByRunAndTag[list[provider.TensorDatum]]:
        def read(records: Records) -> list[provider.TensorDatum]:
            if records.kind == "histogram":
                return [
                    provider.TensorDatum(stubs[0].step, stubs[0].wall_time, records.merged(stubs))
                    for stubs in spread(records.by_step(), downsample)
                ]
            stubs = spread(records.stubs(), downsample)
            return [
                provider.TensorDatum(stub.step, stub.wall_time, array)
                for stub, array in zip(stubs, records.arrays(stubs), strict=True)
            ]

        return self._of_records(plugin_name, run_tag_filter, read)

    def list_blob_sequences(
        self, ctx: object = None, *, plugin_name: str, run_tag_filter: Filter = None, **_: object
    ) -> ByRunAndTag[provider.BlobSequenceTimeSeries]:
        def describe(records: Records) -> provider.BlobSequenceTimeSeries:
            most = records.most_blobs()
            return provider.BlobSequenceTimeSeries(max_length=most, **_about(records))

        if plugin_name == stock.GRAPH_PLUGIN:
            graph = provider.BlobSequenceTimeSeries(max_length=1, **_bare(b""))
            return self._gather(run_tag_filter, _graphs, lambda *_: graph)
        return self._of_records(plugin_name, run_tag_filter, describe)

    def read_blob_sequences(
        self,
        ctx: object = None,
        *,
        plugin_name: str,
        downsample: int,
        run_tag_filter: Filter = None,
        **_: object,
    ) -> ByRunAndTag[list[provider.BlobSequenceDatum]]:
        def read(records: Records) -> list[provider.BlobSequenceDatum]:
            # The Audio tab fails on a step that has fewer sounds than another.
            least = records.most_blobs() if plugin_name == "audio" else 0
            return [
                _blobs(records.snapshot, parts, records, least)
                for stubs in spread(records.by_step(), downsample)
                if (parts := records.blobs(stubs))
            ]

        def graph(snapshot: Snapshot, stub: Stub) -> list[provider.BlobSequenceDatum]:
            return [_blobs(snapshot, [(stub, 0)])]

        if plugin_name == stock.GRAPH_PLUGIN:
            return self._gather(run_tag_filter, _graphs, graph)
        return self._of_records(plugin_name, run_tag_filter, read)

    def read_blob(self, ctx: object = None, *, blob_key: str) -> bytes:
        """The key is the browser's word, so only a record that the run lists is served."""
        if blob_key == _NO_BLOB:
            return b""
        with self._sweep.reading() as snapshots:
            try:
                run, source, place, position = json.loads(base64.urlsafe_b64decode(blob_key + "=="))
                snapshot = snapshots[run]
                records = source and Records(snapshot, Key(*source[0]), source[1])
                stubs = records.stubs() if records else snapshot.graphs.values()
                (stub,) = (each for each in stubs if [each.file.path, each.offset] == place)
                blobs = records.arrays([stub])[0] if records else [snapshot.graph(stub)]
                return bytes(blobs[position])
            except (LookupError, OSError, TypeError, ValueError) as error:
                raise errors.InvalidArgumentError("that key names no record") from error

    def _of_scalars(self, wanted: Filter, answer: Callable[[Snapshot, Key], T]) -> ByRunAndTag[T]:
        tags = wanted.tags if wanted else None
        names = tags if tags is not None and len(tags) <= _MOST_FILTERED_TAGS else None

        def find(snapshot: Snapshot) -> Iterator[tuple[Key, Key]]:
            if names is None:
                return ((key, key) for key in snapshot.keys("scalar"))
            for name in names:
                self._sweep.read_ahead(snapshot, name)
            return ((key, key) for name in names for key in snapshot.scalar_keys(name))

        return self._gather(wanted, find, answer, names or ())

    def _of_records(
        self, plugin: str, wanted: Filter, answer: Callable[[Records], T]
    ) -> ByRunAndTag[T]:
        def find(snapshot: Snapshot) -> list[tuple[Key, Records]]:
            return [(records.key, records) for records in records_for(snapshot, plugin)]

        return self._gather(wanted, find, lambda _, records: answer(records))

    def _gather(
        self,
        wanted: Filter,
        find: Callable[[Snapshot], Iterable[tuple[Key, Any]]],
        answer: Callable[[Snapshot, Any], T],
        names: Iterable[str] = (),
    ) -> ByRunAndTag[T]:
        """An answer for each thing that `find` gives under a key, if that key is wanted."""
        runs, tags = (wanted.runs, wanted.tags) if wanted else (None, None)

        def ask(snapshot: Snapshot) -> list[tuple[Key, T]]:
            return [
                (key, answer(snapshot, thing))
                for key, thing in find(snapshot)
                if runs is None or snapshot.name_with(key.split) in runs
                if tags is None or key.name in tags
            ]

        result: ByRunAndTag[T] = defaultdict(dict)
        with self._sweep.reading(names) as snapshots:
            for snapshot, own in answers(_behind(runs, snapshots), ask):
                for key, value in own:
                    result[snapshot.name_with(key.split)][key.name] = value
        return dict(result)


def _behind(names: Iterable[str] | None, snapshots: Mapping[str, Snapshot]) -> list[Snapshot]:
    """The runs that may be meant by TensorBoard's names. A split may have several levels."""
    if names is None:
        return list(snapshots.values())
    above = (name.rsplit("/", cut)[0] for name in names for cut in range(name.count("/") + 1))
    return [snapshots[name] for name in dict.fromkeys(above) if name in snapshots]


def _data(series: Series, chosen: Array | slice) -> list[provider.ScalarDatum]:
    wall_times = np.nan_to_num(series.wall_times[chosen])  # a metric file may have no times
    columns = series.steps[chosen], wall_times, series.values[chosen]
    return list(map(provider.ScalarDatum, *(column.tolist() for column in columns)))


def _bare(content: bytes) -> dict[str, Any]:
    return {"plugin_content": content, "description": "", "display_name": "", **_UNKNOWN_EXTENT}


def _about(records: Records) -> dict[str, Any]:
    metadata = records.metadata
    return _bare(metadata.plugin_data.content) | {"description": metadata.summary_description}


def _trial(snapshot: Snapshot) -> list[tuple[Key, provider.TensorTimeSeries]]:
    contents = stock.trial_contents(hparams.cells(snapshot.hparams), snapshot.status)
    return [(Key(tag), provider.TensorTimeSeries(**_bare(each))) for tag, each in contents.items()]


def _graphs(snapshot: Snapshot) -> list[tuple[Key, Stub]]:
    return [(Key(stock.GRAPH_TAG, split), stub) for split, stub in snapshot.graphs.items()]


def _blobs(
    snapshot: Snapshot, parts: list[Blob], records: Records | None = None, least: int = 0
) -> provider.BlobSequenceDatum:
    """References to the parts of one step, which `read_blob` follows."""
    source = records and (records.key, records.kind)
    keys = (
        json.dumps([snapshot.name, source, (stub.file.path, stub.offset), position]).encode()
        for stub, position in parts
    )
    texts = [base64.urlsafe_b64encode(key).decode().rstrip("=") for key in keys]
    texts += [_NO_BLOB] * (least - len(texts))
    first, _ = parts[0]
    return provider.BlobSequenceDatum(
        first.step, first.wall_time, tuple(map(provider.BlobReference, texts))
    )
