"""`aiotb.patch()`. Each test has a process of its own, since a patch cannot be undone."""

import pytest

from tests.support import patching
from tests.support.processes import run_python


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
