"""A real cluster: a head with one CPU, and a second node that some cases kill. test_ray.py runs this."""

import itertools
import os
import signal
import socket
from contextlib import suppress

import pytest
import ray
from ray.cluster_utils import Cluster

import gojail
import gojail.ray
from support import children_of, eventually, processes_with, unique_seconds

NODE = {"num_cpus": 1, "object_store_memory": 80 << 20}
ON_SECOND = {"resources": {"second": 0.01}}


@pytest.fixture(scope="module")
def cluster(binary):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], "use test_ray.py"
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    cluster = Cluster(True, head_node_args={**NODE, "include_dashboard": False, "_system_config": quick})
    ray.init(cluster.address)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture(autouse=True)
def second(cluster):
    return next(iter(cluster.worker_nodes), None) or cluster.add_node(**NODE, resources={"second": 1})


def kill(cluster, node):
    """As a power cut would: the raylet that we started, and its workers."""
    raylet = node.all_processes["raylet"][0].process.pid
    for pid in [raylet, *children_of(raylet)]:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    cluster.remove_node(node, allow_graceful=False)


def test_order_ids_options_and_warm_pools():
    jobs = [f"print({n})" for n in range(100)] + [{"id": "own", "command": ["cat"]}, {"cod": "1"}]
    name = unique_seconds()
    *numbers, own, bad = gojail.ray.map(jobs, stdin="in", name=name)
    assert [(r.id, int(r.stdout)) for r in numbers] == [(n, n) for n in range(100)]
    assert (own.id, own.stdout, bad.id, bad.status) == ("own", "in", 101, "error")
    assert 1 <= len(processes_with(f"--name={name}")) <= 4


def test_verdicts():
    results = list(gojail.ray.map(["x = 1", {"reply": "```py\nx = 2\n```"}], tests="assert x == 1"))
    assert [(result.id, result.verdict) for result in results] == [(0, "accepted"), (1, "wrong_answer")]


@pytest.mark.parametrize("window", [None, 7])
def test_an_endless_source(window):
    taken = itertools.count()
    results = gojail.ray.map(("pass" for _ in taken), ordered=False, window=window)
    assert all(result.ok for result in itertools.islice(results, 100))
    results.close()
    assert next(taken) <= 100 + (window or 7 * 64)


def test_leaving_early_kills_the_jobs():
    seconds = unique_seconds()
    results = gojail.ray.map(["pass", ["sleep", seconds]], timeout=0, ordered=False)
    next(results)
    eventually(lambda: processes_with(seconds))
    results.close()
    eventually(lambda: not processes_with(seconds))


def test_mistakes():
    with pytest.raises(gojail.Error, match="did you mean --memory"):
        next(gojail.ray.map(["pass"], memry=1, retries=0))
    results = gojail.ray.map(["pass", {"code": "1", "session": "s"}])
    assert next(results).ok
    with pytest.raises(ValueError, match="cannot name a session"):
        next(results)


@pytest.mark.parametrize("ordered", [True, False])
def test_every_job_gets_one_result_though_a_node_dies(cluster, second, ordered, tmp_path):
    audit, gate, count, ungated = tmp_path / "audit.jsonl", tmp_path / "gate", 80, 4
    gate.mkdir()

    def started():
        return audit.read_text().count('"event":"start"')

    def job(n):
        wait = "until [ -e /gate/open ]; do sleep 0.1; done" if n >= ungated else ":"
        # A result this large waits in its node's store, and not with the driver.
        return ["sh", "-c", f"{wait}; printf %150000d {n}"]

    results = gojail.ray.map(map(job, range(count)), ordered=ordered, timeout=0, audit=audit, volume=f"{gate}:/gate")
    seen = list(itertools.islice(results, ungated))
    eventually(lambda: started() == ungated + 2)  # one on each node
    kill(cluster, second)
    (gate / "open").touch()
    seen += results
    assert sorted((r.id, int(r.stdout)) for r in seen) == [(n, n) for n in range(count)]
    assert started() > count


def test_a_job_that_is_out_of_retries_gets_an_error(cluster, second):
    seconds = unique_seconds()
    results = gojail.ray.map(["pass", ["sleep", seconds]], timeout=0, retries=0, ray_options=ON_SECOND)
    assert next(results).ok
    eventually(lambda: processes_with(seconds))
    kill(cluster, second)
    (lost,) = results
    assert (lost.id, lost.status) == (1, "error")
    assert "lost with its Ray worker" in lost.message
    eventually(lambda: not processes_with(seconds))
