"""Trains a torch model, and logs its graph and the histograms of its parameters and gradients.

python examples/torch_model.py [root folder]
"""

import logging
import shlex
import sys

import torch
from sklearn.datasets import load_digits
from torch import nn

import aiotb
from aiotb.training import Reporter, run_directory

EPOCHS = 5


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Conv2d(1, 8, kernel_size=3)
        self.head = nn.Linear(8 * 6 * 6, 10)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(images).relu().flatten(1))


def main(root: str) -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    model = Classifier()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    with aiotb.SyncLogger(run_directory(root)) as logger, Reporter(logger, every=10) as reporter:
        logger.graph(model, images[:1])
        for _ in range(EPOCHS):
            for batch in torch.randperm(len(images)).split(90):
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
                loss.backward()
                optimizer.step()
                reporter.update({"loss": loss}, len(batch))
            reporter.end_epoch()
            logger.histograms(model, reporter.position.step)
    print(f"See the graph and the histograms: tensorboard --logdir {shlex.quote(logger.path)}")


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stdout)
    main(sys.argv[1] if len(sys.argv) > 1 else "runs")
