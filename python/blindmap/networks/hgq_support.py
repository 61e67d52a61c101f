"""HGQ2, importable beside qkeras-v3 and under Keras 3.16.

Its wheel holds a `qkeras` package of its own, which pip would write over the real one. So it is no
dependency: a copy without that package is fetched into the cache when a model first needs it.
"""

import shutil
import sys
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from blindmap.errors import MissingToolError, ToolError
from blindmap.files import cache_entry
from blindmap.files.atomic import partial_path
from blindmap.progress import step
from blindmap.toolchain import process

VERSION, SHA256 = "0.2.0", "c47086535b2bae33bdd186590733f44cebd7a0160029cab2b1d3eb05cb8c1164"


def load_hgq() -> ModuleType:
    """The `hgq` package: the installed one if there is one, and else the cache's."""
    if find_spec("hgq") is None:
        with cache_entry("tools", f"hgq2-{VERSION}") as folder:
            if not folder.exists():
                _fetch(folder)
        sys.path.append(str(folder))
        invalidate_caches()
    import_module("blindmap.networks.frameworks")
    return import_module("hgq")


def _fetch(folder: Path) -> None:
    partial = partial_path(folder)
    partial.mkdir(parents=True)
    try:
        (wanted := partial / "requirements.txt").write_text(f"hgq2=={VERSION} --hash=sha256:{SHA256}\n")
        options: list[str | Path] = ["--no-deps", "--only-binary", ":all:", "--target", partial, "-r", wanted]
        with step(f"Fetching HGQ2 {VERSION} from PyPI into {folder}"):
            process.run([sys.executable, "-m", "pip", "install", *options], "Fetching HGQ2")
        shutil.rmtree(partial / "qkeras")
        # Its plug-ins for other libraries would load in each of them.
        for listing in partial.glob("*.dist-info"):
            shutil.rmtree(listing)
        partial.rename(folder)
    except ToolError as error:
        raise MissingToolError(
            f"{error}\nCheck the network, or put the `hgq` folder of hgq2 {VERSION} on PYTHONPATH."
        ) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
