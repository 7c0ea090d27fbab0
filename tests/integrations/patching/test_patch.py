"""`aiotb.patch()`. Each test has a process of its own, since a patch cannot be undone."""

import pytest

from tests.support import patching
from tests.support.processes import run_python
from tests.support.runs import curve


def test_patching_imports_no_peer_and_twice_is_as_once(tmp_path):
    source = """
        aiotb.patch()
        hooks = list(sys.meta_path)
        aiotb.patch()
        assert sys.meta_path == hooks
        assert not {"torch", "tensorboard", "tensorboardX", "wandb"} & set(sys.modules)
    """
    run_python(tmp_path, source)


@pytest.mark.parametrize("order", patching.ORDERS)
def test_guards_and_subclasses_hold(tmp_path, order):
    patching.check_guards_and_subclasses(
        tmp_path, "tensorboardX", "aiotb.integrations.tensorboardx", order
    )


def test_wandb_is_patched_after_its_import_and_in_children(tmp_path):
    (tmp_path / "wandb.py").write_text(
        "run = None\ndef init(**_): raise SystemExit('the real one')"
    )
    source = """
        import subprocess, wandb as earlier
        aiotb.patch(wandb=True)
        aiotb.patch()
        import wandb
        assert earlier.init(name="parent") is earlier.run is wandb.run
        earlier.log({"loss": 1})
        child = "import wandb; wandb.init(name='child').log({'loss': 2})"
        subprocess.run([sys.executable, "-c", child], check=True)
    """
    run_python(tmp_path, source)
    runs = tmp_path / "runs/uncategorized"
    assert curve(runs / "parent", "loss") + curve(runs / "child", "loss") == [(0, 1), (0, 2)]


def test_a_real_run_that_is_open_is_not_taken_from_its_program(tmp_path):
    (tmp_path / "wandb.py").write_text("run = 'open'")
    done = run_python(tmp_path, "import wandb; aiotb.patch(wandb=True)", status=1)
    assert "call aiotb.patch before wandb.init" in done.stderr
