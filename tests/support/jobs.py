"""Real PyTorch jobs. All tests of one process fork theirs from one nursery, which imports PyTorch once."""

from pathlib import Path

import pytest

from tests.capture.running import Nursery


@pytest.fixture(scope="session")
def may_attach():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    capabilities = int(Path("/proc/self/status").read_text().partition("CapEff:")[2].split()[0], 16)
    if scope.exists() and scope.read_text().strip() != "0" and not capabilities >> 19 & 1:
        pytest.skip("kernel.yama.ptrace_scope allows attaching only with CAP_SYS_PTRACE")


@pytest.fixture(scope="session")
def _nursery(tmp_path_factory, may_attach):
    nursery = Nursery(tmp_path_factory.mktemp("nursery"))
    yield nursery
    nursery.close()


@pytest.fixture
def jobs(_nursery):
    yield _nursery
    _nursery.end_jobs()
