import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.services import Service

JOB = Path(__file__).with_name("job.py")


@pytest.fixture(scope="package")
def job(tmp_path_factory, may_attach):
    """Under a name that no other process has."""
    folder = tmp_path_factory.mktemp("job")
    script, switch = folder / f"job_{os.urandom(6).hex()}.py", folder / "switch"
    script.write_text(JOB.read_text())
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "TMPDIR": str(folder)}
    with subprocess.Popen([sys.executable, script, switch], stdout=subprocess.PIPE, env=environment) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield SimpleNamespace(pid=process.pid, name=script.name, switch=switch, process=process)
        finally:
            process.kill()


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """With no agent of its own, and room for little continuous data."""
    limits = {"XPULSE_PROFILING_CONTINUOUS_MIB": "0.1", "XPULSE_STORAGE_CAP_GIB": "0.0625"}
    with Service("server", "--data", tmp_path_factory.mktemp("server"), env=limits) as service:
        yield service
