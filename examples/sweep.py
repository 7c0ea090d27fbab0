"""Runs `cartpole.py` with two learning rates and three seeds, and prints which rate won.

    python examples/sweep.py [root folder]

One run gets SIGTERM part of the way through and is launched again, as a scheduler would do.
"""

import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from aiotb.training import run_directory

TRAINER = Path(__file__).with_name("cartpole.py")
RATES, SEEDS = (0.03, 0.3), (0, 1, 2)
PREEMPTED = (0.3, 1)


def launch(sweep: str, rate: float, seed: int) -> None:
    run = f"{sweep}/lr{rate}-seed{seed}"
    command = [sys.executable, TRAINER, run, f"--lr={rate}", f"--seed={seed}"]
    if (rate, seed) == PREEMPTED:
        subprocess.run([*command, "--preempt-at=27"])
        print(f"{run}: killed at step 27, and launched again", flush=True)
    subprocess.run(command, check=True)


def show(*arguments: str) -> None:
    print(f"\n$ aiotb {shlex.join(arguments)}", flush=True)
    subprocess.run([sys.executable, "-m", "aiotb", *arguments], check=True)


if __name__ == "__main__":
    sweep = str(run_directory(sys.argv[1] if len(sys.argv) > 1 else "runs"))
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(launch, sweep, *setting) for setting in product(RATES, SEEDS)]
    for job in jobs:
        job.result()

    leaderboard = ("compare", sweep, "--key", "reward", "--split", "eval")
    show(*leaderboard)
    show(*leaderboard, "--over", "seed", "--baseline", f"lr={RATES[0]}")
    print(f"\nTo see the curves: {shlex.join([sys.executable, '-m', 'aiotb', 'board', sweep])}")
