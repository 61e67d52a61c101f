"""Tasks for the runner's tests, in a module that workers can import."""

import os
import signal
from unittest import mock

import numpy as np

from blindmap.toolchain import programs


def total(values, *earlier):
    return {
        "total": float(np.sum(values)) + sum(each["total"] for each in earlier),
        "values": np.asarray(values),
    }


def refuse():
    raise ValueError("no such thing")


def find_verilator(cache):
    """On a machine that has none, from a conda-forge that gives a script in its place."""

    async def install(records, prefix, **_):
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin/verilator").write_text("#!/bin/sh\necho Verilator 5.052\n")
        (prefix / "bin/verilator").chmod(0o755)

    with (
        mock.patch.dict(os.environ, PATH=str(cache), BLINDMAP_CACHE=str(cache)),
        mock.patch.multiple("rattler", solve=mock.AsyncMock(), install=install),
    ):
        return {"path": str(programs.require("verilator").path)}


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def credentials(cluster):
    """For a `with` block, in which Dask's configuration lets clients into this cluster."""
    import dask

    security = cluster.security
    own = {"cert": security.tls_client_cert, "key": security.tls_client_key}
    return dask.config.set(
        {"distributed.comm.tls.ca-file": security.tls_ca_file, "distributed.comm.tls.client": own}
    )
