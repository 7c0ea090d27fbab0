"""Stock TensorBoard shows the right curves: both loaders, following live and started cold."""

import contextlib

import pytest

import aiotb
from tests.support.board import LOADERS, eventually, tensorboard
from tests.support.processes import run_python
from tests.support.runs import line, log

pytestmark = pytest.mark.slow

LAYOUTS = ("key", "split", "run")


def place(run, layout, name, split):
    directory = {"key": f"/{name}/{split}", "split": f"/{split}", "run": ""}[layout]
    return f"{run}-{layout}{directory}", f"{split}/{name}" if layout == "run" else name


def first_attempts(root, layout):
    """Returns the position to rewind to, and the curves by (run, name, split)."""
    with aiotb.SyncLogger(root / f"late-{layout}", layout=layout) as logger:
        logger.define("reward", reduce=("mean", "max"), description="Per *episode*", unit="points")
        log(logger, "loss", line(0, 5) + line(6, 10), split="train")
        log(logger, "reward", [(0, 1), (0, 3), (1, 1)], split="train")
        logger.flush()
        log(logger, "loss", line(5, 6), split="train")
        log(logger, "reward", [(1, 2)], split="train")
    with aiotb.SyncLogger(root / f"resumed-{layout}", layout=layout) as logger:
        log(logger, "loss", line(0, 15), split="train")
        log(logger, "lr", line(0, 15), split="train")
    with aiotb.SyncLogger(root / f"rewound-{layout}", layout=layout) as logger:
        logger.define("reward", reduce=("mean", "max"))
        log(logger, "loss", line(0, 10), split="train")
        log(logger, "per_epoch", line(0, 2), split="train")
        log(logger, "reward", [(0, 1), (1, 2)], split="train")
        logger.text("note", "kept", 9, split="train")
        position = logger.checkpoint()
        log(logger, "loss", line(10, 15), split="train")
        log(logger, "per_epoch", line(2, 4), split="train")
        log(logger, "reward", [(1, 4), (2, 4)], split="train")
        logger.text("note", "gone", 12, split="train")
    return position, {
        ("late", "loss"): line(0, 5) + line(6, 10),
        ("late", "reward"): [(0, 2), (1, 1.5)],
        ("late", "reward/max"): [(0, 3), (1, 2)],
        ("resumed", "loss"): line(0, 15),
        ("rewound", "loss"): line(0, 15),
        ("rewound", "reward"): [(0, 1), (1, 3), (2, 4)],
    }


def second_attempts(root, layout, position):
    with aiotb.SyncLogger(root / f"resumed-{layout}", layout=layout) as logger:
        log(logger, "loss", line(10, 12, 0.25), split="train")
    with aiotb.SyncLogger(root / f"rewound-{layout}", layout=layout, rewind_to=position) as logger:
        log(logger, "loss", line(10, 12, 0.25), split="train")


def final_curves(layout, loader):
    # The one disagreement: where keys share a directory, the Python loader keeps a resumed tail.
    kept = 15 if loader == "python" and layout != "key" else 10
    return {
        ("late", "loss"): line(0, 5) + line(6, 10),
        ("resumed", "loss"): line(0, kept) + line(10, 12, 0.25),
        ("resumed", "lr"): line(0, 15),
        ("rewound", "loss"): line(0, 10) + line(10, 12, 0.25),
        ("rewound", "per_epoch"): line(0, 2),
        ("rewound", "reward"): [(0, 1), (1, 2)],
        ("rewound", "reward/max"): [(0, 1), (1, 2)],
    }


def expect(board, layout, curves):
    for (run, name), points in curves.items():
        board.expect(*place(run, layout, name, "train"), points)


def expect_the_end(board, loader):
    for layout in LAYOUTS:
        expect(board, layout, final_curves(layout, loader))
        run, tag = place("rewound", layout, "note", "train")
        texts = board.get("plugin/text/text", run=run, tag=tag)
        assert [text["step"] for text in texts] == [9]
        run, tag = place("late", layout, "reward", "train")
        description = board.get("plugin/scalars/tags")[run][tag]["description"]
        assert description == "<p>Per <em>episode</em></p>\n<p>Unit: points</p>"


def test_late_reduced_resumed_and_rewound_curves(tmp_path):
    with contextlib.ExitStack() as servers:
        live = {loader: servers.enter_context(tensorboard(tmp_path, loader)) for loader in LOADERS}
        first = {layout: first_attempts(tmp_path, layout) for layout in LAYOUTS}
        for layout, (position, curves) in first.items():
            for board in live.values():
                expect(board, layout, curves)
            second_attempts(tmp_path, layout, position)
        for loader, board in live.items():
            expect_the_end(board, loader)
    for loader in LOADERS:
        with tensorboard(tmp_path, loader) as cold:
            expect_the_end(cold, loader)


def test_keys_advance_together_and_hparams_join_their_metrics(tmp_path):
    hparams = {"optimiser": {"lr": 0.1, "nesterov": True}, "layers": [64, 32], "seed": None}
    with contextlib.ExitStack() as stack:
        boards = [stack.enter_context(tensorboard(tmp_path, loader)) for loader in LOADERS]
        loggers = {
            layout: stack.enter_context(
                aiotb.SyncLogger(tmp_path / f"live-{layout}", layout=layout, hparams=hparams)
            )
            for layout in LAYOUTS
        }
        for step in range(2):
            for logger in loggers.values():
                logger.scalars(dict.fromkeys("abc", step + 0.5), step, split="train")
            for board in boards:
                for layout in LAYOUTS:
                    expect(board, layout, {("live", name): line(0, step + 1) for name in "abc"})
        everything = '{"sliceSize": 9, "allowedStatuses": ["STATUS_UNKNOWN"]}'
        for board in boards:
            eventually(lambda board=board: len(board.get("runs")), 7)
            groups = board.get("plugin/hparams/session_groups", request=everything)["sessionGroups"]
            assert [(len(group["metricValues"]), group["hparams"]) for group in groups] == [
                (
                    3,
                    {
                        "optimiser/lr": 0.1,
                        "optimiser/nesterov": True,
                        "layers": "[64, 32]",
                        "seed": "None",
                    },
                )
            ] * 3


def test_purge_step_spares_a_reduced_key_that_was_never_shown(tmp_path):
    killed = """
        logger = aiotb.SyncLogger("run", layout="run")
        logger.define("reward", reduce="mean")
        logger.scalars({"reward": 1, "loss": 1}, 5)
        logger.flush()
        os._exit(0)
    """
    run_python(tmp_path, killed)
    with aiotb.SummaryWriter(tmp_path / "run", purge_step=3) as writer:
        for name in ("reward", "loss"):
            writer.add_scalar(name, 2, 7)
    with tensorboard(tmp_path / "run", "rust") as board:
        for name in ("loss", "reward"):
            board.expect(".", name, [(7, 2)])
