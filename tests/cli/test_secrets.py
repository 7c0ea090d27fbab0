"""What older and foreign runs hold in clear is masked wherever it is shown."""

import json

import pytest

import aiotb
from aiotb.cli import main


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in (1, 2):
        folder = tmp_path / "runs" / f"seed-{seed}"
        folder.mkdir(parents=True)
        (folder / "metrics.csv").write_text(f"step,loss\n1,{seed}\n2,0.5\n")
        secrets = {"wandb": {"key": f"made-up-{seed}"}, "db": f"pg://me:made-up-{seed}@host/{seed}"}
        (folder / "config.json").write_text(json.dumps({"lr": seed, **secrets}))
    return aiotb.read_runs("runs")


@pytest.mark.parametrize(
    "command",
    [
        "show runs",
        "show runs/seed-1 --all",
        "show runs --json",
        "compare runs --all",
        "compare runs --json",
        "compare runs --group-by db",
        "compare runs --where db=other",
    ],
)
def test_no_command_shows_them(runs, capsys, command):
    main(command.split())
    shown = "".join(capsys.readouterr())
    assert "seed-1" in shown or "db" in shown
    assert "made-up" not in shown


def test_tables_mask_them_and_read_gives_them_as_stored(runs):
    assert runs["seed-1"].hparams["wandb"] == {"key": "made-up-1"}
    tables = (
        runs.summary(),
        runs.differing_hparams(),
        runs._repr_html_(),
        runs["seed-1"]._repr_html_(),
    )
    assert "made-up" not in str(tables)
