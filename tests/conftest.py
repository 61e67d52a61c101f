import gc
import os
from pathlib import Path

import platformdirs
from hypothesis import HealthCheck, settings

# Tests are spread over the cores already.
for variable in ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"):
    os.environ.setdefault(variable, "1")

# As the command does. With the frameworks loaded, each full collection walks millions of objects.
gc.set_threshold(50_000)

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


def pytest_configure(config):
    """Keep the tests' builds out of the user's cache, but share its Verilator and Yosys."""
    cache = config.rootpath / "build" / "test-cache"
    if not (cache / "tools").exists():
        tools = Path(os.environ.get("BLINDMAP_CACHE") or platformdirs.user_cache_dir("blindmap")) / "tools"
        tools.mkdir(parents=True, exist_ok=True)
        cache.mkdir(parents=True, exist_ok=True)
        (cache / "tools").unlink(missing_ok=True)
        (cache / "tools").symlink_to(tools.absolute())
    os.environ["BLINDMAP_CACHE"] = str(cache)


def pytest_collection_finish():
    """What has been imported stays, so the collector need not walk it again."""
    gc.freeze()
