"""A Dask client: of worker processes on this machine's loopback, or of a scheduler that is already up."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker

import dask
import psutil
from distributed import Client, LocalCluster, Security

from blindmap.errors import InputError

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 15
_SETTINGS = {
    # Shared data travel through the scheduler on purpose: it can then give them to a replacement worker.
    "distributed.admin.large-graph-warning-threshold": "1 TiB",
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    # Trimming the heap after every small tensor costs more than it frees.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 1 << 28,
}
# Dask always starts its HTTP servers, and they ask for no credentials.
_NO_HTTP_ROUTES: dict[str, list[str]] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@contextmanager
def connect(workers: int, scheduler: str | None) -> Iterator[Client]:
    # Dask logs a traceback for each thing that it recovers from. What it cannot, the runner reports.
    levels = {each: each.level for each in map(logging.getLogger, ("distributed", "distributed.client"))}
    for chatter in levels:
        chatter.setLevel(logging.CRITICAL + 1)
    try:
        with dask.config.set(_SETTINGS):
            if scheduler:
                with _remote(scheduler) as client:
                    yield client
            else:
                with local_cluster(workers) as cluster, Client(cluster, set_as_default=False) as client:
                    yield client
    finally:
        for chatter, level in levels.items():
            chatter.setLevel(level)


def _remote(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r}: {error}. Give its address as tcp://HOST:PORT, or "
            "as tls://HOST:PORT with the credentials in Dask's configuration."
        ) from error


@contextmanager
def local_cluster(workers: int) -> Iterator[LocalCluster]:
    """It speaks only TLS, with a key of its own, since other users of the machine can reach its ports.

    Every address is given, since Dask otherwise finds its own by routing to a public one.
    """
    # Workers inherit the blocked signal, so Ctrl-C reaches this process alone, which then ends them.
    # The tracker goes first because starting it unblocks the signal.
    resource_tracker.ensure_running()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with (
            dask.config.set(_NO_HTTP_ROUTES),
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                host=LOOPBACK,
                protocol="tls",
                security=Security.temporary(),
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
                memory_limit=None,
                silence_logs=logging.CRITICAL + 1,
            ) as cluster,
        ):
            try:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                yield cluster
            finally:
                _end_programs(cluster)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _end_programs(cluster: LocalCluster) -> None:
    """A compiler or simulator that a task started would outlive its worker."""
    for pid in filter(None, (nanny.pid for nanny in cluster.workers.values())):
        with suppress(psutil.NoSuchProcess):
            for program in psutil.Process(pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    program.kill()
