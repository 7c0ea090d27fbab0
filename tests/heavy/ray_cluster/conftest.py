"""These files are not named `test_*`, since only `test_ray.py` may run them: in its namespace."""

import subprocess

import pytest


@pytest.fixture(scope="session", autouse=True)
def cluster():
    import ray

    interfaces = subprocess.check_output(["ip", "-brief", "address", "show", "up"], text=True)
    if [row.split()[0] for row in interfaces.splitlines()] != ["lo"]:
        pytest.exit("Ray could reach the network from here: run tests/heavy/test_ray.py", 1)
    ray.init(num_cpus=4, include_dashboard=False, object_store_memory=200 << 20)
    yield
    ray.shutdown()
