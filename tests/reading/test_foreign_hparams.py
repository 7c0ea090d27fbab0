"""The settings that other tools leave beside their metrics, and the limits on them."""

import json
import os
import pickle
import subprocess
import sys
import zipfile

import pytest

import aiotb

# Each file stands for far more than it holds. They are read in a process with bounded memory.
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60)
)
PAST_A_LIMIT = {
    "long_text_aliases": ("hparams.yaml", f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 50_000}]"),
    "nested_aliases": ("hparams.yaml", ALIASES),
    "merges": ("hparams.yaml", MERGES),
    "deep_yaml": ("hparams.yaml", "[" * 900),
    "decimal": ("hparams.yaml", "n: " + "9" * 20_000),
    "hexadecimal": ("hparams.yaml", "n: 0x" + "f" * 20_000),
    "sexagesimal": ("hparams.yaml", "n: 1" + ":59" * 200_000),
    "json_integer": ("config.json", '{"n": ' + "9" * 20_000 + "}"),
    "huge_file": ("config.json", None),
    "memo_index": ("training_args.bin", b"\x80\x02Nr\xff\xff\xff\x7f."),
    "nested_tuples": ("training_args.bin", b"\x80\x02}N" + b"\x85" * 90_000 + b"Ns."),
    "unpacks_large": ("training_args.bin", pickle.dumps("x" * 10**7, 2)),
}
READER = """
import json, resource, sys, warnings
import aiotb
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
found = {}
for name in sys.argv[1:]:
    with warnings.catch_warnings(record=True) as caught:
        run = aiotb.read(name)
        found[name] = run.hparams, len(run.scalars("loss")), [str(w.message) for w in caught]
print(json.dumps(found))
"""


def make_run(folder, name, content):
    folder.mkdir()
    (folder / "metrics.csv").write_text("step,loss\n1,0.5\n")
    if content is None:
        (folder / name).touch()
        os.truncate(folder / name, 1500 << 20)  # sparse, so it takes no room
    elif isinstance(content, bytes):
        with zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("training_args/data.pkl", content)
    else:
        (folder / name).write_text(content)
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="the limit on memory is Linux's")
def test_a_file_past_a_limit_costs_that_runs_hparams_alone(tmp_path):
    for run, (name, content) in PAST_A_LIMIT.items():
        make_run(tmp_path / run, name, content)
    output = subprocess.check_output([sys.executable, "-c", READER, *PAST_A_LIMIT], cwd=tmp_path)
    for run, (hparams, points, (warning,)) in json.loads(output).items():
        assert (hparams, points) == ({}, 1)
        assert PAST_A_LIMIT[run][0] in warning
        assert "the limit of" in warning


def test_ordinary_aliases_and_merges_are_read(tmp_path):
    text = "base: &base {lr: 1, betas: [1, 2]}\nactor: {<<: *base, lr: 2}\ncritic: *base"
    base = {"lr": 1, "betas": [1, 2]}
    assert aiotb.read(make_run(tmp_path / "run", "hparams.yaml", text)).hparams == {
        "base": base,
        "actor": base | {"lr": 2},
        "critic": base,
    }


def test_an_exponent_needs_no_point_to_be_a_number(tmp_path):
    text = "[1e-5, 3E4, -2e+3, 1.5e3, .5e-1, '1e-5', 8e12345, 1e-5x, e5]"
    run = aiotb.read(make_run(tmp_path / "run", "hparams.yaml", f"x: {text}"))
    assert run.hparams["x"] == [1e-5, 3e4, -2e3, 1.5e3, 0.05, "1e-5", "8e12345", "1e-5x", "e5"]
