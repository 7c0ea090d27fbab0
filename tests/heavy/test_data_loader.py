"""torch's `DataLoader` terminates its persistent workers when the program ends."""

import pytest

from tests.support.processes import run_python
from tests.support.runs import curve, line


@pytest.mark.parametrize("options", ["", "flush_interval=3600"])
def test_persistent_workers_lose_nothing(tmp_path, options):
    source = f"""
        import torch

        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 32

            def __getitem__(self, index):
                logger.scalar("x", index + 0.5, index)
                return index

        logger = aiotb.SyncLogger("run", {options})
        loader = torch.utils.data.DataLoader(Data(), 4, num_workers=2, persistent_workers=True)
        assert len(list(loader)) == 8
    """
    run_python(tmp_path, source)
    assert curve(tmp_path / "run", "x") == line(0, 32)
