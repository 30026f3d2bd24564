import os

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.browser", "tests.support.engines", "tests.support.jobs"]

settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def _own_home(tmp_path_factory):
    """No test reads the developer's settings, locale, data or kernel log."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("XPULSE_")]:
            patch.delenv(name)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or every command would compile xpulse anew
        patch.setenv("XPULSE_LANG", "en")
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        patch.setenv("XDG_DATA_HOME", str(home / "data"))
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("XPULSE_FAULTS_KERNEL_LOG", "")
        yield


def pytest_collection_modifyitems(items):
    """Files that start servers or PyTorch go first, so that the quick ones fill the workers' last minute."""
    slow = ("server", "engines", "capture", "profiles", "why", "store", "runs", "alerts", "fleet")
    items.sort(key=lambda item: slow.index(name) if (name := item.path.parent.name) in slow else len(slow))
