"""The descriptor set is what the .proto files say, and lives beside everybody else's."""

import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from aiotb.format import schema
from tests.support.processes import run_python
from tests.support.runs import curve

FOLDER = Path(schema.__file__).parent


def test_the_descriptor_set_is_up_to_date(tmp_path):
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{FOLDER}"]
    built = tmp_path / "schema.binpb"
    subprocess.run([*protoc, f"-o{built}", "schema.proto", "plugins.proto"], check=True)
    sets = [FileDescriptorSet.FromString(f.read_bytes()) for f in (built, FOLDER / "schema.binpb")]
    assert sets[0] == sets[1], "run `make schema`"


@pytest.mark.parametrize("ours_first", [True, False])
def test_it_loads_beside_tensorboard_and_tensorboardx(tmp_path, ours_first):
    source = f"""
        import importlib
        modules = ["tensorboard.compat.proto.event_pb2", "tensorboardX.proto.event_pb2"]
        modules.insert({0 if ours_first else 2}, "aiotb.format.schema")
        for module in modules:
            importlib.import_module(module)
        with aiotb.SyncLogger("run", hparams=dict(lr=0.1)) as logger:
            logger.scalar("x", 0.1, 1)
    """
    run_python(tmp_path, source)
    assert curve(tmp_path / "run", "x") == [(1, 0.1)]
