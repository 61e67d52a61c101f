import asyncio
import json
import socket
from contextlib import closing
from http.client import HTTPConnection

import distributed.utils
import numpy as np
import psutil
import pytest
from distributed import Security, rpc

from blindmap import InputError
from blindmap.tasks import Shared, Store, Task, cluster, run_tasks
from support import chores


def test_failures_stop_only_what_needs_them_and_the_rest_is_kept(tmp_path):
    store, shared = Store(tmp_path), Shared(np.arange(5))
    good = [Task("a", "a", chores.total, (shared,)), Task("b", "b", chores.total, ([1, 2],), ("a",))]
    bad = [
        Task("refuses", "the refusal", chores.refuse),
        Task("child", "child", chores.total, (shared,), ("refuses",)),
        Task("dies", "dies", chores.die),
    ]
    failures = run_tasks([good[0], *bad, good[1]], store)
    assert failures.pop("dies").startswith("Its worker died")
    assert failures == {
        "refuses": "ValueError: no such thing",
        "child": "It needs the refusal, which failed.",
    }
    assert (store["b"]["total"], store["b"]["values"].tolist(), "refuses" in store) == (13, [1, 2], False)
    assert not [child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline())]
    # With everything kept, no cluster is even looked for.
    assert run_tasks(good, store, scheduler="unusable://") == {}


def test_a_worker_or_a_notebook_fetches_verilator_itself(tmp_path):
    async def in_a_notebook():
        return chores.find_verilator(tmp_path / "notebook")

    store = Store(tmp_path)
    assert run_tasks([Task("key", "fetch", chores.find_verilator, (tmp_path / "worker",))], store) == {}
    for name, found in {"worker": store["key"], "notebook": asyncio.run(in_a_notebook())}.items():
        assert found["path"] == str(tmp_path / name / "tools/verilator-5.052/bin/verilator")


def test_without_workers_tasks_run_here(tmp_path):
    tasks = [
        Task("a", "a", chores.total, (Shared([1, 2]),)),
        Task("b", "b", chores.total, ([4],), ("a",)),
        Task("refuses", "the refusal", chores.refuse),
        Task("child", "child", chores.total, ([1],), ("refuses",)),
    ]
    assert run_tasks(tasks, store := Store(tmp_path), workers=0).keys() == {"refuses", "child"}
    assert store["b"]["total"] == 7


def test_a_damaged_result_counts_as_absent(tmp_path):
    store = Store(tmp_path)
    store["key"] = {"scores": np.arange(1000.0), "note": None}
    whole = store.path("key").read_bytes()
    assert "key" in store and store["key"]["note"] is None
    for damaged in (b"", whole[:-40], whole[:500] + b"x" + whole[501:]):
        store.path("key").write_bytes(damaged)
        assert "key" not in store


async def answers(address, security):
    try:
        async with rpc(
            address, connection_args=security.get_connection_args("client"), timeout=0.5
        ) as server:
            return "type" in await server.identity()
    except OSError:
        return False


def test_a_local_cluster_keeps_to_loopback_and_to_its_owner(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(
        distributed.utils, "_get_ip", lambda host, *_, **__: asked.append(host) or "127.0.0.1"
    )
    with cluster.local_cluster(1) as local:
        processes = [psutil.Process(), *psutil.Process().children()]
        listening = [
            each for process in processes for each in process.net_connections() if each.status == "LISTEN"
        ]
        ((nanny,), (worker,)) = local.workers.values(), local.scheduler.workers.values()
        for address in (local.scheduler_address, nanny.address, worker.address):
            assert asyncio.run(answers(address, local.security))
            assert not asyncio.run(answers(address, Security.temporary()))
            assert not asyncio.run(answers(address.replace("tls:", "tcp:"), Security()))
        monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
        for address in (local.scheduler_address, local.scheduler_address.replace("tls:", "tcp:")):
            with pytest.raises(InputError, match="No Dask scheduler answers"):
                run_tasks([Task("a", "a", chores.refuse)], Store(tmp_path), scheduler=address)
        for port in (local.scheduler.http_server.port, worker.services["dashboard"]):
            with closing(HTTPConnection("127.0.0.1", port)) as http:
                http.request("GET", "/sitemap.json")
                assert json.load(http.getresponse()) == {"paths": ["/sitemap.json"]}
    assert len(listening) >= 3
    assert {each.laddr.ip for each in listening} | set(asked) == {"127.0.0.1"}


def test_a_scheduler_that_is_not_there_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match=f"No Dask scheduler answers at '{address}'"):
            run_tasks([Task("a", "a", chores.refuse)], Store(tmp_path), scheduler=address)


def test_an_adaptive_cluster_grows_for_the_tasks_that_wait(tmp_path):
    def meet(folder):
        import os
        import time

        (folder / f"{os.getpid()}.pid").touch()
        deadline = time.monotonic() + 20
        while len(list(folder.glob("*.pid"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.1)
        return {}

    tasks = [Task(str(n), str(n), meet, (tmp_path,)) for n in range(6)]
    with cluster.local_cluster(1) as local, chores.credentials(local):
        local.adapt(minimum=1, maximum=2, interval="200ms", target_duration="1s")
        assert not run_tasks(tasks, Store(tmp_path / "kept"), scheduler=local.scheduler_address)
    assert len(list(tmp_path.glob("*.pid"))) == 2
