"""Runs that other tools keep as CSV or JSON, also after a spreadsheet has saved them again."""

import asyncio
import json
import pickle
import sys
import zipfile
from pathlib import Path

import pytest

import aiotb
from aiotb.cli import main
from aiotb.errors import RestartWarning
from aiotb.reading.live import LiveRuns
from aiotb.storage import store_at
from tests.support import foreign
from tests.support.board import eventually
from tests.support.buckets import Bucket
from tests.support.runs import curve

pytestmark = pytest.mark.filterwarnings("error::aiotb.DamageWarning")


def lines(*rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


LOSS = [(10, 0.5), (2000, 1234.25)]
HISTORY = [{"step": 10, "epoch": 0.5, "loss": 0.5}, {"step": 2000, "epoch": 1, "loss": 1234.25}]
TABLE = "step,loss\n10,0.5\n2000,1234.25\n"
FILES = {
    "metrics.csv": "count,epoch,loss,step\n,0,0.5,10\n0.5,0,,10\n,1,1234.25,2000\n",
    "progress.csv": "loss,time/total_timesteps,algorithm\n0.5,10,PPO\n1234.25,2000,PPO\n",
    "results.csv": "     epoch,     loss\n        10,      0.5\n      2000,  1234.25\n",
    "trainer_state.json": json.dumps({"global_step": 2000, "log_history": HISTORY}, indent=2),
    "metrics.jsonl": lines(*HISTORY),
    "scalars.json": lines(*HISTORY),
    "trainer_log.jsonl": lines(
        {"current_steps": 10, "loss": 0.5, "eval_loss": None, "epoch": 0.01},
        {"current_steps": 2000, "loss": 1234.25, "eval_loss": None, "epoch": 2.0},
    ),
    "log.txt": lines({"loss": 0.5, "epoch": 10}, {"loss": 1234.25, "epoch": 2000}),
    "metrics.json": '{"iteration": 10, "loss": 0.5}\n{"iteration": 2000, "loss": 1234.25}\n',
}
SAVED_AGAIN = {
    "byte-order mark": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "old line ends": TABLE.replace("\n", "\r").rstrip(),
    "tabs": TABLE.replace(",", "\t"),
    "capitals": TABLE.upper(),
    "title": "Loss, by step\n\nsep=,\n" + TABLE,
    "padding": ' "step" , "loss" ,\n\n10, 0.5 ,\n,,\n "2000", "1234.25",\n',
    "units, and the header again": "step,loss\n-,nats\n10,0.5\nstep,loss\n2000,1234.25\n",
    "sorted": "step,loss\n2000,1234.25\n10,0.5\n",
    "Keras's gaps": "epoch,loss\n10,0.5\n11,NA\n2000,1234.25\n",
    "other columns": "step,loss,top1\n10,0.5,1\ntop5;step;loss\n7;2000;1234,25\n",
    "index": ",step,loss\n0,10,0.5\n1,2000.0,1234.25\n",
    "thousands": 'step,loss\n10,0.5\n"2,000","1,234.25"\n',
    "decimal comma": "Step;Loss\n10;0,5\n2.000;1.234,25\n",
    "array": json.dumps(HISTORY),
    "indented array": json.dumps(HISTORY, indent=1),
    "indented objects": "".join(json.dumps(row, indent=1) for row in HISTORY),
    "state on one line": json.dumps({"epoch": 1, "log_history": HISTORY}),
    "lines with commas": ",\n".join(map(json.dumps, HISTORY)),
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())


def state(*steps):
    return json.dumps({"log_history": [{"step": step, "loss": 1} for step in steps]}, indent=1)


@pytest.mark.parametrize("name", FILES)
def test_each_kind_is_read_ingested_and_rewritten_with_its_hparams(name):
    save(f"runs/a/{name}", FILES[name])
    save("runs/a/hparams.yaml", "lr: 0.1\nbetas: !!python/tuple [1, 2]\nopt: {day: 2020-01-02}\n")
    assert main(["ingest", "ingested", f"runs/a/{name}"]) == 0
    aiotb.rewrite("runs", "copy")
    assert list(aiotb.read_runs("runs")) == ["a"]
    for place in ("runs", "runs/a", f"runs/a/{name}", "ingested", "copy/a"):
        assert curve(place, "loss") == LOSS
        assert aiotb.read(place).keys() == aiotb.read("ingested").keys()
        hparams = {"lr": 0.1, "betas": [1, 2], "opt": {"day": "2020-01-02"}}
        assert aiotb.read(place).hparams == hparams


@pytest.mark.parametrize("form", SAVED_AGAIN)
def test_a_file_that_was_saved_again_gives_the_same(form, capsys):
    save("run/metrics.csv", SAVED_AGAIN[form])
    assert main(["ingest", "ingested", "run/metrics.csv"]) == 0
    assert capsys.readouterr().err == ""
    assert curve("run", "loss") == curve("ingested", "loss") == LOSS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tick,loss\n1,2\n", "line 1: .* has no 'step' or .*--step-key"),
        ("step,loss,loss\n1,2,3\n", "line 1: 'loss' is given twice"),
        ('step,loss\n1,"1,234"\n', "line 2: '1,234' may mean 1234 or 1.234"),
        ("epoch,loss\n0.5,1\n", "line 2: the step must be an integer"),
        (TABLE.encode("utf-16"), "line 1: .*--encoding"),
    ],
)
def test_a_file_that_gives_nothing_says_why(text, message):
    save("runs/bad/metrics.csv", text)
    save("runs/good/metrics.csv", TABLE)
    with pytest.raises(ValueError, match=message):
        aiotb.read("runs/bad").keys()
    with pytest.warns(UserWarning, match=f"not taken for a run: .*{message}"):
        assert list(aiotb.read_runs("runs")) == ["good"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE + "3000,0,5\n", "line 4: it has 3 cells"),
        (TABLE + "30", "line 4: it breaks off"),
        (TABLE + ",7\n", "line 4: it has no 'step'"),
        (TABLE + '3000,"2\n', "line 4: a quote is not closed"),
        ('step,loss\n1,"2\n10,0.5\n11,"3\n2000,"1234.25"\n', "line [24]: a quote is not closed"),
        ('step,loss\n1,"2\n\n"10","0.5"\n2000,1234.25', "line 2: a quote is not closed"),
        (TABLE + "loss,tick\n7,3000\n", "line 4: it has no 'step'"),
        ("step,loss,x\n10,0.5,\n20,#DIV/0!,1\n2000,1234.25,\n", "line 3: 'loss' is left out"),
        (json.dumps(HISTORY)[:-1] + ',\n{"st', "line 2: it is not JSON"),
        (FILES["metrics.json"] + '{"epoch": 1, "loss": 9}\n', "line 3: it has no 'iteration'"),
    ],
)
def test_a_bad_row_is_named_and_costs_only_itself(text, message):
    save("metrics.csv", text)
    with pytest.warns(aiotb.DamageWarning, match=message):
        assert curve("metrics.csv", "loss") == LOSS


def test_the_trainers_checkpoints_are_one_run_unless_there_are_event_files():
    for run in ("plain", "saved", "boarded"):
        save(f"runs/{run}/checkpoint-9/trainer_state.json", state(9))
        save(f"runs/{run}/checkpoint-10/trainer_state.json", state(9, 10))
    save("runs/saved/trainer_state.json", state(9, 10, 11))
    foreign.write("runs/boarded/runs/day", [foreign.scalar("loss", 5, 1)])
    found = aiotb.read_runs("runs").scalars("loss")
    last_steps = {name: series.steps[-1] for name, series in found.items()}
    assert last_steps == {"boarded/runs/day": 5, "plain": 10, "saved": 11}
    assert curve("runs/plain/checkpoint-9", "loss") == [(9, 1)]


def test_a_folder_of_several_is_not_one_run():
    for version in range(2):
        save(f"logs/version_{version}/metrics.csv", TABLE)
    with pytest.raises(ValueError, match="holds 2 runs"):
        aiotb.read("logs")


def test_what_export_wrote_is_ingested_again():
    with aiotb.SyncLogger("run") as logger:
        logger.scalar("-loss", 0.1, 2**62 + 1, split="0", count=3, wall_time=5)
    assert main(["export", "run", "-o", "points.csv"]) == 0
    assert main(["ingest", "again", "points.csv"]) == 0
    series = aiotb.read("again").scalars("-loss", "0")
    assert curve("again", "-loss", "0") == [(2**62 + 1, 0.1)]
    assert (series.counts[0], series.wall_times[0]) == (3, 5)


def test_a_file_in_a_bucket_has_its_hparams_too():
    url = f"{Bucket().url}/runs"
    for name, text in {"results.csv": TABLE, "args.yaml": "lr0: 0.01"}.items():
        store_at(url).put(f"train/{name}", text.encode())
    assert aiotb.read_runs(url)["train"].hparams == {"lr0": 0.01}
    assert aiotb.read(f"{url}/train/results.csv").hparams == {"lr0": 0.01}
    assert curve(f"{url}/train/results.csv", "loss") == LOSS


class Arguments:
    def __init__(self):
        self.lr, self.hub_token, self.hook = 0.1, "secret", Hook()


class Hook:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_pickled_arguments_are_read_without_running_anything():
    save("run/trainer_state.json", state(1))
    with zipfile.ZipFile("run/training_args.bin", "w") as archive:
        archive.writestr("training_args/data.pkl", pickle.dumps(Arguments(), 2))
    hparams = aiotb.read("run").hparams
    assert (hparams["lr"], "hub_token" in hparams, Path("ran").exists()) == (0.1, False, False)


@pytest.mark.parametrize("text", ["a: [", "a: &a [*a]", None])
def test_hparams_that_cannot_be_read_cost_no_curve(text, monkeypatch):
    save("run/metrics.csv", TABLE)
    save("run/hparams.yaml", text or "a: 1")
    if text is None:
        monkeypatch.setitem(sys.modules, "yaml", None)
    with pytest.warns(aiotb.DamageWarning, match=r"hparams\.yaml are not read"):
        assert aiotb.read("run").hparams == {}
    assert curve("run", "loss") == LOSS


def test_following_gives_each_finished_row_once_though_the_file_is_rewritten():
    async def main():
        updates = aiotb.follow("run", interval=0.001)
        for text, steps, restart in [
            ("step,loss\n1,0.5\n2,0.", [1], None),
            ("step,loss\n1,0.5\n2,0.25\n", [2], None),
            ("epoch,loss,step\n,0.5,1\n,0.25,2\n,0.125,3\n", [3], None),
            ("step,loss\n1,9\n", [1], 1),
            ("step,loss\n1,9\n2,8\n3,7\n", [2, 3], None),
            ("step,loss\n1,9\n2,8\n3,7\n2,6\n", [1, 2], 1),
        ]:
            save("run/metrics.csv", text)
            update = await anext(updates)
            assert (update.steps.tolist(), update.restart) == (steps, restart)

    asyncio.run(main())


@pytest.mark.parametrize(
    "command", ["show", "compare", "export", "check", "watch --once", "plot -o loss.svg"]
)
def test_the_commands_take_metric_files(command, capsys):
    for rate in (1, 2):
        save(f"runs/{rate}/metrics.csv", TABLE)
        save(f"runs/{rate}/hparams.yaml", f"lr: {rate}")
    name, *options = command.split()
    assert main([name, "runs", *options]) == 0
    out, err = capsys.readouterr()
    assert err == ""
    assert "loss" in out or name in ("check", "plot")


def table(*steps):
    return "step,loss\n" + "".join(f"{step},{row}\n" for row, step in enumerate(steps))


def rows_of(*parts):
    """Each part is some fields and their steps. A value is the number of its row."""
    listed = [(fields.split(), step) for fields, steps in parts for step in steps]
    numbered = enumerate(listed)
    return lines(*({"step": step, **dict.fromkeys(names, row)} for row, (names, step) in numbered))


RESTARTS = {
    "from the start": (table(1, 2, 3, 4, 1, 2), [(1, 4), (2, 5)]),
    "from a checkpoint": (table(1, 2, 3, 2, 3, 4), [(1, 0), (2, 3), (3, 4), (4, 5)]),
    "twice": (table(1, 2, 3, 4, 3, 4, 2), [(1, 0), (2, 6)]),
    "between two steps": (table(10, 20, 30, 15, 25), [(10, 0), (15, 3), (25, 4)]),
    "below a header": (table(1, 2) + "loss,top1,step\n9,0,2\n", [(1, 0), (2, 9)]),
    "other fields": (rows_of(("loss lr", [1, 2, 3]), ("loss top1", [1, 2])), [(1, 3), (2, 4)]),
    "validation in every other epoch": (
        "epoch,loss,val_loss\n0,0,NA\n1,1,1\n2,2,NA\n3,3,1\n2,4,NA\n3,5,1\n",
        [(0, 0), (1, 1), (2, 4), (3, 5)],
    ),
    "on one line": (json.dumps([{"step": n, "loss": n} for n in (1, 2, 1)]), [(1, 1)]),
}
NO_RESTARTS = {
    "a repeated step": table(1, 2, 2, 3),
    "shuffled": table(3, 1, 5, 2, 6, 4),
    "a header above each row": table(1) + table(2) + table(3),
    "steps within epochs": "epoch,step,loss\n0,1,1\n0,2,1\n1,1,1\n1,2,1\n",
    "splits": "step,split,loss\n10,,1\n20,,1\n10,val,1\n30,,1\n",
    "phases": "step,mode,loss\n10,a,1\n20,a,1\n1,b,1\n30,a,1\n2,b,1\n",
    "validation twice in an epoch": rows_of(
        *[("loss", [10, 20]), ("loss top1", [1]), ("loss", [30]), ("loss top1", [1])],
        ("loss", [40]),
    ),
    "validation last": rows_of(("loss lr", [10, 20, 30, 40]), ("loss top1", [1])),
    "validation between": rows_of(
        ("loss", [10, 20, 30]), ("loss top1", [1]), ("loss", [40, 50]), ("loss top1", [2])
    ),
}


@pytest.mark.parametrize("form", RESTARTS)
def test_steps_that_start_again_are_a_restart(form):
    text, expected = RESTARTS[form]
    save("run/metrics.csv", text)
    assert main(["ingest", "ingested", "run/metrics.csv"]) == 0
    with pytest.warns(RestartWarning, match="metrics.csv restarts "):
        aiotb.rewrite("run", "copy")
    with pytest.warns(RestartWarning):
        series = aiotb.read("run").scalars("loss")
    assert [*zip(series.steps, series.values, strict=True)] == expected
    assert curve("ingested", "loss") == curve("copy", "loss") == expected
    raw = curve("run", "loss", raw=True)
    assert raw == curve("ingested", "loss", raw=True)
    assert len(raw) == len(expected) + series.superseded


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", NO_RESTARTS)
def test_other_steps_that_go_back_lose_no_point(form):
    save("run/metrics.csv", NO_RESTARTS[form])
    assert main(["ingest", "ingested", "run/metrics.csv"]) == 0
    raw = sorted(curve("run", "loss", raw=True))
    assert sorted(curve("run", "loss")) == sorted(curve("ingested", "loss")) == raw
    assert len(aiotb.read("ingested").attempts) == 1


@pytest.mark.filterwarnings("ignore::aiotb.errors.RestartWarning")
def test_a_live_sweep_sees_a_file_grow_and_restart():
    sweep = LiveRuns(["runs"])
    for steps, expected in [((1, 2), [1, 2]), ((1, 2, 3), [1, 2, 3]), ((1, 2, 3, 2), [1, 2])]:
        save("runs/a/metrics.jsonl", rows_of(("loss", steps)))
        eventually(lambda: sweep.look()["a"].scalars("loss").steps.tolist(), expected)


def test_text_with_line_ends_stays_in_its_cell():
    save("metrics.csv", 'a,step,b,loss\n"x\n1, 2\ny",10,"""z\n",0.5\n,2000,"\n",1234.25\n')
    assert curve("metrics.csv", "loss") == LOSS


def test_rays_step_and_its_ids_that_look_like_numbers():
    row = "0.5,0,False,10,1234e567,10.128.100.200\n"
    save("run/progress.csv", f"loss,epoch,done,training_iteration,trial_id,node_ip\n{row}")
    assert aiotb.read("run").keys() == [("epoch", None), ("loss", None)]
    assert curve("run", "loss") == [(10, 0.5)]


@pytest.mark.filterwarnings("error")
def test_a_common_name_counts_only_for_a_table_with_no_run_below_it():
    for folder in ("", "a", "b", "c", "c/seed", "d", "e"):
        save(f"runs/{folder}/log.txt", FILES["log.txt"])
    save("runs/a/x/metrics.csv", TABLE)
    foreign.write("runs/b/x", [foreign.scalar("loss", 5, 1)])
    save("runs/d/x/log.txt", 'starting\nEpoch 1, loss 0.5\n{"epoch": 1, "loss": 3}\ndone\n')
    save("runs/e/metrics.json", '{"accuracy": 0.9}')
    save("runs/empty/log.txt", "")
    assert list(aiotb.read_runs("runs")) == ["a/x", "b/x", "c/seed", "d", "e"]
    assert curve("runs/d", "loss") == curve("runs/e", "loss") == LOSS
    save("runs/c/other/metrics.jsonl", FILES["metrics.jsonl"])
    with pytest.raises(ValueError, match="holds 2 runs"):
        aiotb.read("runs/c")


def test_llamafactorys_log_is_ahead_of_its_checkpoints_which_have_its_hparams():
    save("run/trainer_log.jsonl", FILES["trainer_log.jsonl"])
    save("run/checkpoint-10/trainer_state.json", state(10))
    save("run/checkpoint-10/args.json", '{"lr": 1}')
    assert (curve("run", "loss"), aiotb.read("run").hparams) == (LOSS, {"lr": 1})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["history.csv", "training.log", "out.jsonl"])
@pytest.mark.parametrize("in_bucket", [False, True])
def test_a_glob_finds_a_table_of_any_name(name, in_bucket):
    top = f"{Bucket().url}/runs" if in_bucket else "runs"
    for path in (f"a/{name}", f"b/{name}", "a/metrics.csv", "summary.csv"):
        store_at(top).put(path, TABLE.encode())
    found = aiotb.read_runs(f"{top}/*/{name}").scalars("loss")
    assert {run: each.steps.tolist() for run, each in found.items()} == {
        f"a/{name}": [10, 2000],
        f"b/{name}": [10, 2000],
    }
    assert list(aiotb.read_runs(f"{top}/*")) == ["a"]
    assert list(aiotb.read_runs(f"{top}/b/*")) == [name]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("options", ["", "--key=accuracy"])
def test_exports_go_back_in_with_their_splits_and_axes(suffix, options):
    with aiotb.SyncLogger("run") as logger:
        logger.define("accuracy", x="tokens")
        logger.series("accuracy", [0.5, 0.75], [5, 10], split="val")
        for name in ("tokens", "run", "step", "count", "-loss"):
            logger.series(name, [100.5, 250], [0, 10])
    assert main(["export", "run", *options.split(), "-o", f"points.{suffix}"]) == 0
    assert main(["ingest", "again", f"points.{suffix}"]) == 0
    again = aiotb.read("again")
    assert curve("again", "accuracy", "val") == [(5, 0.5), (10, 0.75)]
    assert again.scalars("accuracy", "val").x.tolist() == [100.5, 250]
    if "--key" not in options:
        assert again.keys() == aiotb.read("run").keys()
        assert all(curve("again", *key) == curve("run", *key) for key in again.keys())


def test_a_unit_in_brackets_is_no_split(tmp_path):
    (tmp_path / "table.csv").write_text("run,step,time (s)\na,0,1.5\n")
    assert aiotb.read(tmp_path / "table.csv").keys() == [("time (s)", None)]
