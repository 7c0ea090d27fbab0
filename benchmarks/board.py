"""How long `aiotb board` takes to answer, beside stock TensorBoard on the same files."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request

import numpy as np
import psutil

import aiotb
from benchmarks.harness import isolated, print_table

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
OFFLINE = {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"}
TOKEN = os.urandom(16).hex()
OPENER.addheaders = [("Authorization", f"Bearer {TOKEN}")]


def write_sweep(folder, runs, keys, steps, layout="key"):
    with aiotb.SyncLogger(f"{folder}/0", layout=layout, hparams={"lr": 0.1}) as logger:
        for key in range(keys):
            logger.series(f"k{key}", np.random.default_rng(key).random(steps), np.arange(steps))
    for run in range(1, runs):
        shutil.copytree(f"{folder}/0", f"{folder}/{run}")


@contextlib.contextmanager
def server(*command):
    """Yields a function that asks a route until it answers, and one that measures the memory."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [sys.executable, "-m", *command, "--host=127.0.0.1", f"--port={port}"]
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def ask(route, query=None, until=bool):
        body = None if query is None else json.dumps(query).encode()
        deadline = time.monotonic() + 300
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                answer = json.load(OPENER.open(f"http://127.0.0.1:{port}/data/{route}", body))
                if until(answer):
                    return answer
            time.sleep(0.05)
        raise RuntimeError(f"{command[0]} did not answer {route}")

    def mib():
        return sum(each.memory_info().rss for each in [process, *process.children()]) / 2**20

    environment = os.environ | OFFLINE | {"AIOTB_BOARD_TOKEN": TOKEN}
    with psutil.Popen(arguments, env=environment, **silent) as process:
        try:
            yield ask, mib
        finally:
            process.terminate()


def first_chart(scratch, layout, runs, steps):
    """For each server, the seconds from its launch until one key is whole in every run, and MiB."""
    write_sweep(scratch, runs, 50, steps, layout)
    servers = {
        ("aiotb", "board"): "",
        ("tensorboard.main", "--load_fast=true", "--logdir"): "/k7" if layout == "key" else "",
    }
    figures = []
    for command, below in servers.items():
        began = time.perf_counter()
        with server(*command, scratch) as (ask, mib):
            for run in range(runs):
                route = f"plugin/scalars/scalars?run={run}{below}&tag=k7"
                ask(route, until=lambda points: points and points[-1][1] == steps - 1)
            figures += time.perf_counter() - began, mib()
    return figures


def own_tab(scratch, runs, points):
    """The seconds that each request of aiotb's tab takes, in the order that a user makes them."""
    write_sweep(f"{scratch}/wide", runs, 50, 100)
    write_sweep(f"{scratch}/long", 1, 1, points)
    band = {"names": ["k7"], "lines": [{"name": "all", "runs": [*map(str, range(runs))]}]}
    curve = {"names": ["k0"], "lines": [{"name": "0", "runs": ["0"]}]}
    requests = {
        "wide": {
            f"The table of {runs:,} runs of 50 keys": ("runs", {}),
            "The table again": ("runs", {}),
            "A band over all of them": ("chart", band),
        },
        "long": {
            f"A curve of {points:,} points": ("chart", curve),
            "Zooming to 500 of them": ("chart", curve | {"from": 0, "to": 500}),
            "Smoothing all of them": ("chart", curve | {"smoothing": 0.99}),
        },
    }
    seconds = {}
    for folder, listed in requests.items():
        with server("aiotb", "board", f"{scratch}/{folder}") as (ask, _):
            ask("environment")
            for title, (route, query) in listed.items():
                began = time.perf_counter()
                assert "problem" not in ask(f"plugin/aiotb/{route}", query)
                seconds[title] = time.perf_counter() - began
    return seconds


def report(runs=100, steps=2000):
    rows = []
    for layout in ("key", "split"):
        ours, mib, stock, stock_mib = isolated(first_chart, layout, runs, steps)
        costs = f"{ours:.1f} s, {mib:.0f} MiB", f"{stock:.1f} s, {stock_mib:.0f} MiB"
        rows.append((f'`"{layout}"`', *costs, f"{stock / ours:.2g}"))
    header = "Layout", "`aiotb board`", "Stock TensorBoard", "Times sooner"
    print_table(f"The first chart of {runs * 50 * steps:,} points", header, rows)
    seconds = isolated(own_tab, 10 * runs, runs * 50 * steps)
    rows = [(title, f"{figure:.2g}") for title, figure in seconds.items()]
    print_table("The aiotb tab", ("Request", "Seconds"), rows)
