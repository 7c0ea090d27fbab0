"""Programs that start Ray, run where they can reach nothing but loopback.

By default Ray learns its address from the route to a public DNS server, asks three clouds'
metadata services where it is, and reports usage. Settings turn each of those off, and a network
namespace holds whatever they miss.
"""

import contextlib
import os
import signal
import site
import subprocess
import sys
import tempfile
from pathlib import Path

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes 127.0.0.1 the address
    "RAY_ADDRESS": "local",  # never join a cluster that is already there
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "GLOO_SOCKET_IFNAME": "lo",
}


@contextlib.contextmanager
def on_loopback(command, directory, env=None, **pipes):
    """Start `command` in a network namespace that has only loopback. Leaving ends its processes."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    isolated = ["unshare", "--net", *as_root, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith("RAY_") or name.upper().endswith("_PROXY"))
    }
    # Not below pytest's folder: the path of a Unix socket has to be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        # Ray skips the metadata services if this file is there to describe the cluster.
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        places = {"HOME": home, "RAY_TMPDIR": home, "PYTHONUSERBASE": site.getuserbase()}
        with subprocess.Popen(
            [*isolated, *map(str, command)],
            cwd=directory,
            env=inherited | (env or {}) | _SETTINGS | places,
            start_new_session=True,
            text=True,
            **pipes,
        ) as process:
            try:
                yield process
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def run_on_loopback(directory, source, *args, env=None):
    """Run Python `source` in `directory` by `on_loopback`. It must succeed. Returns its output."""
    Path(directory, "program.py").write_text(source)
    command = [sys.executable, "program.py", *args]
    with tempfile.NamedTemporaryFile("w") as output:  # Ray's processes would hold a pipe open
        with on_loopback(command, directory, env, stdout=output, stderr=output) as process:
            status = process.wait(timeout=280)
        said = Path(output.name).read_text()
    assert status == 0, said
    return said
