"""Writes one run with every kind of record that TensorBoard shows.

    python examples/every_record.py [directory]
    tensorboard --logdir runs/every_record

Needs the `pillow` and `matplotlib` extras, and no deep learning framework.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import aiotb

rng = np.random.default_rng(0)


def ripples(phase: float, size: int = 96) -> np.ndarray:
    """A picture of shape (3, size, size), from 0 to 1."""
    radius = np.hypot(*np.meshgrid(*[np.linspace(-9, 9, size)] * 2))
    return np.stack([np.sin(radius - phase + shift) for shift in (0, 2, 4)]) / 2 + 0.5


def log_training(writer: aiotb.SummaryWriter) -> None:
    writer.add_custom_scalars({"Loss": {"with its band": ["Margin", ["loss", "low", "high"]]}})
    for step in range(30):
        loss = np.exp(-step / 10)
        for tag, factor in (("loss", 1), ("low", 0.7), ("high", 1.3)):
            writer.add_scalar(tag, loss * factor, step)
        writer.add_scalars("accuracy", {"train": 1 - loss / 2, "valid": 0.9 - loss / 2}, step)
        writer.add_histogram("weights", rng.normal(step / 10, 0.5 + loss, 5000), step)
        labels = rng.random(500) < 0.4
        logits = rng.normal(np.where(labels, 1, -1) * step / 25)
        writer.add_pr_curve("detector", labels, 1 / (1 + np.exp(-logits)), step)
    for rate, width, loss in ((0.1, 32, 0.42), (0.01, 64, 0.17), (0.001, 128, 0.29)):
        hparams = {"lr": rate, "width": width, "optimizer": "adam", "augment": width > 32}
        writer.add_hparams(hparams, {"final/loss": loss}, run_name=f"lr-{rate}")


def log_media(writer: aiotb.SummaryWriter) -> None:
    writer.add_text("notes", "A run with **every** record.\n\n| a | b |\n|---|---|\n| 1 | 2 |")
    writer.add_tensor("confusion", np.eye(3))
    writer.add_image("pictures/one", ripples(0))
    writer.add_images("pictures/batch", [ripples(phase, 32) for phase in range(12)])
    boxes = [[8, 8, 50, 44], [40, 52, 90, 90]]
    writer.add_image_with_boxes("pictures/boxes", ripples(2), boxes, labels=["cat", "dog"])
    figure = Figure(figsize=(4, 3))
    figure.subplots().plot(rng.normal(size=(100, 3)).cumsum(axis=0))
    writer.add_figure("pictures/figure", figure)
    writer.add_video("pictures/video", [[ripples(t * np.pi / 6) for t in range(12)]], fps=12)
    seconds = np.arange(16000) / 16000
    writer.add_audio("tone", np.sin(2 * np.pi * 440 * seconds) / 4, sample_rate=16000)


def log_geometry(writer: aiotb.SummaryWriter) -> None:
    corners = np.array([[[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]])
    faces = [[[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]]]
    writer.add_mesh("tetrahedron", corners, colors=(corners > 0) * 220, faces=faces)
    classes = rng.integers(3, size=150)
    writer.add_embedding(
        rng.normal(np.eye(8)[classes] * 5),
        metadata=[f"class {each}" for each in classes],
        label_img=[ripples(2 * each, 16) for each in classes],
        tag="clusters",
    )
    writer.add_graph(  # a torch module goes here too, with example inputs
        [
            aiotb.Node("features", "Input", dtype="float32", shape=[None, 8]),
            aiotb.Node("dense/weights", "Const", dtype="float32", shape=[8, 3]),
            aiotb.Node("dense/product", "MatMul", ["features", "dense/weights"], shape=[None, 3]),
            aiotb.Node("dense/activation", "Relu", ["dense/product"], shape=[None, 3]),
            aiotb.Node("probabilities", "Softmax", ["dense/activation"], shape=[None, 3]),
        ]
    )


if __name__ == "__main__":
    with aiotb.SummaryWriter(sys.argv[1] if sys.argv[1:] else "runs/every_record") as writer:
        log_training(writer)
        log_media(writer)
        log_geometry(writer)
    print(f"tensorboard --logdir {writer.get_logdir()}")
