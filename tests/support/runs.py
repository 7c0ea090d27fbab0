"""Small readers for assertions: ours, and one that uses none of aiotb's code."""

import struct
from pathlib import Path

import aiotb


def curve(run, name, split=None, **options):
    rank = options.pop("rank", None)
    series = aiotb.read(run, **options).scalars(name, split, rank=rank)
    return list(zip(series.steps.tolist(), series.values.tolist(), strict=True))


def line(start, stop, offset=0.5):
    return [(step, step + offset) for step in range(start, stop)]


def log(logger, name, points, **options):
    for step, value in points:
        logger.scalar(name, value, step, **options)


def event_files(run):
    return sorted(path for path in Path(run).rglob("*tfevents*") if path.is_file())


def events(path):
    """Every event of an intact file, by TensorBoard's own message class and checksum."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c

    data, at = Path(path).read_bytes(), 0
    while at < len(data):
        size, size_checksum = struct.unpack_from("<QI", data, at)
        payload = data[at + 12 : at + 12 + size]
        assert size_checksum == masked_crc32c(data[at : at + 8])
        assert struct.unpack_from("<I", data, at + 12 + size)[0] == masked_crc32c(payload)
        yield Event.FromString(payload)
        at += size + 16


def shown(run):
    """The scalars that TensorBoard is given, in file order, by (directory, tag)."""
    found = {}
    for path in event_files(run):
        directory = path.parent.relative_to(run).as_posix()
        for event in events(path):
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    point = event.step, value.simple_value
                    found.setdefault((directory, value.tag), []).append(point)
    return found
