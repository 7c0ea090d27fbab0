import io

import numpy as np
import pytest

import aiotb
from aiotb.cli import main


@pytest.fixture
def runs(tmp_path):
    for lr in (0.1, 0.01):
        for seed in range(2):
            hparams = {"lr": lr, "seed": seed, "model": "7b"}
            with aiotb.SyncLogger(tmp_path / f"{lr}-{seed}", hparams=hparams) as logger:
                logger.define("latency", unit="ms")
                logger.define("data", unit="MB")
                steps = np.arange(seed, 40, 2)
                logger.series("latency", np.full(20, seed + lr), steps, wall_time=1e9 + 600 * steps)
                logger.series("data", 3 * steps, steps)
    return aiotb.read_runs(tmp_path)


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_the_legend_names_what_differs_and_covers_no_data(runs):
    figure = runs.plot("latency")
    assert sorted(legend(figure))[:2] == ["lr=0.01, seed=0", "lr=0.01, seed=1"]
    figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert not box.overlaps(figure.axes[0].get_tightbbox())
    assert all(figure.bbox.contains(*corner) for corner in box.corners())


def test_axes_have_their_units(runs):
    run = runs["0.1-0"]
    (axes,) = run.plot("latency", x="data").axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("data (MB)", "latency (ms)")
    assert axes.lines[0].get_xdata()[-1] == 114
    (axes,) = run.scalars("latency", x="time").plot().axes
    assert axes.get_xlabel() == "time (h)"
    assert axes.lines[0].get_xdata()[-1] == pytest.approx(38 / 6)
    assert [axes.get_title() for axes in run.plot().axes] == ["data", "latency"]


def test_each_group_is_a_band_that_does_not_zigzag(runs):
    figure = runs.plot("latency", group_by="lr")
    assert legend(figure) == ["lr=0.01 · 2 seeds", "lr=0.1 · 2 seeds"]
    assert len(figure.axes[0].collections) == 2
    np.testing.assert_allclose(figure.axes[0].lines[1].get_ydata(), 0.6)


def test_a_pdf_has_no_type_3_font_and_a_notebook_gets_a_picture(runs):
    figure, file = runs.plot("latency"), io.BytesIO()
    figure.savefig(file, format="pdf")
    assert b"/FontFile2" in file.getvalue()
    assert b"/Type3" not in file.getvalue()
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_run_without_the_axis_is_named(runs, tmp_path):
    with aiotb.SyncLogger(tmp_path / "old") as logger:
        logger.scalar("latency", 1, 0)
    runs = aiotb.read_runs(tmp_path)
    with pytest.warns(UserWarning, match="lack of the axis 'data': .*old"):
        assert len(runs.plot("latency", x="data").axes[0].lines) == 4
    assert runs.plot("latency").axes[0].get_xlabel() == "step"


def test_points_without_times_are_not_drawn_as_an_empty_chart(tmp_path):
    (tmp_path / "train/epoch-1").mkdir(parents=True)
    (tmp_path / "train/epoch-1/loss.log").write_text("0.5,1\n")
    with pytest.raises(ValueError, match="have no times"):
        aiotb.read(tmp_path).plot(x="time")


def test_a_key_whose_points_were_all_rewound_does_not_spoil_a_figure_by_time(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalar("loss", 1, 0)
        logger.scalar("accuracy", 0.5, 1)
    aiotb.SyncLogger(tmp_path, rewind_to=0).close()
    assert len(aiotb.read(tmp_path).plot(x="time").axes) == 2


def test_plot_takes_a_range_for_each_axis(runs, tmp_path, monkeypatch, capsys):
    figures = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda it, *_, **__: figures.append(it))
    command = ["plot", str(tmp_path), "-k", "latency", "-o", str(tmp_path / "a.png")]
    assert main([*command, "--x=time", "--x-range=3600:7200", "--y-range=-1:"]) == 0
    (axes,) = figures[0].axes
    assert (axes.get_xlabel(), axes.get_xlim(), axes.get_ylim()[0]) == ("time (min)", (60, 120), -1)
    for wrong in (["--x-range=5:1"], ["--y-range=3"], ["--y-range=0:1", "--log"]):
        assert main([*command, *wrong]) == 2
        assert "range" in capsys.readouterr().err
