import subprocess
import sys
from pathlib import Path

import pytest

import aiotb

DEMO = Path(__file__).parents[2] / "examples" / "digits.py"


@pytest.mark.slow
def test_the_demo_learns_stops_early_and_names_its_best_epoch(tmp_path):
    said = subprocess.check_output([sys.executable, DEMO, tmp_path], text=True)
    (path,) = tmp_path.iterdir()
    run = aiotb.read(path)
    losses = run.scalars("loss", "valid")
    assert losses.epochs.tolist() == list(range(1, losses.best().epoch + 4))
    assert run.scalars("accuracy", "valid").best().value > 0.95
    for expected in ("step 10  train", "Stopped early", f"Best epoch: {losses.best().epoch},"):
        assert expected in said
    assert said.endswith(f"tensorboard --logdir {path}\n")
