"""Prints the tables of docs/performance.md."""

import argparse

from benchmarks import (
    attempts,
    board,
    bulk,
    chart,
    feel,
    growth,
    large,
    reading,
    recorder,
    scale,
    sweeps,
    training,
    writing,
)

SECTIONS = {
    "writing": writing.report,
    "bulk": bulk.report,
    "reading": reading.report,
    "recorder": recorder.report,
    "sweeps": sweeps.report,
    "board": board.report,
    "large": large.report,
    "feel": feel.report,
    "growth": growth.report,
    "attempts": attempts.report,
    "training": training.report,
    "scale": scale.report,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
parser.add_argument("--chart", help="where to draw the chart of the writing section")
arguments = parser.parse_args()
if unknown := set(arguments.sections) - set(SECTIONS):
    parser.error(f"no such section: {', '.join(unknown)}")
for section in arguments.sections or SECTIONS:
    found = SECTIONS[section]()
    if section == "writing" and arguments.chart:
        chart.draw(found, arguments.chart)
