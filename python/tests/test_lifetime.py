"""No process outlives its owner, and a fork disturbs nothing."""

import os
import signal
import subprocess
import sys

import pytest

import gojail
from support import PATIENCE, eventually, processes_with, python, unique_seconds

HOST = """
import ctypes, gojail, os, sys
pool = gojail.Pool(1, timeout=0, name=os.environ["MARK"])
for _ in range(20):
    pool.submit(["sleep", os.environ["MARK"]], stdin="x" * 100_000)
if {fork} == 0:
    os.read(0, 1)
    os._exit(0)
print(flush=True)
os.read(0, 1)
"""
FORKS = {"no-fork": "1", "fork": "os.fork()", "c-fork": "ctypes.PyDLL(None).fork()"}


@pytest.mark.parametrize(
    ("fork", "ending"),
    [("no-fork", None), ("no-fork", signal.SIGINT), *((fork, signal.SIGKILL) for fork in FORKS)],
    ids=str,
)
def test_nothing_outlives_the_host(fork, ending):
    mark = unique_seconds()
    with subprocess.Popen(
        [sys.executable, "-c", HOST.format(fork=FORKS[fork])],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "MARK": mark},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background shell ignores it.
    ) as host:
        host.stdout.readline()
        eventually(lambda: processes_with(mark))
        if ending:
            host.send_signal(ending)
        else:
            host.stdin.close()
        host.wait(PATIENCE)
        eventually(lambda: not processes_with(mark) and not processes_with(f"--name={mark}"))


def test_a_dropped_pool_finishes_its_jobs_and_exits():
    name = unique_seconds()
    future = gojail.Pool(name=name).submit("print(1)")
    assert future.result(PATIENCE).stdout == "1\n"
    eventually(lambda: not processes_with(f"--name={name}"))


def test_no_descriptor_or_thread_is_left():
    script = """
import gojail, os, time
before = os.listdir("/proc/self/fd")
gojail.run("1")
gojail.Pool().close()
for flags in {"memry": 1}, {"binary": "/nowhere"}:
    try:
        gojail.Session(**flags)
    except gojail.Error:
        pass
print(os.listdir("/proc/self/fd") == before)
while len(os.listdir("/proc/self/task")) > 1:
    time.sleep(0.01)
"""
    assert python("-c", script) == "True\n"


def test_a_forked_child_gets_its_own_pool_and_leaves_the_parents_alone():
    script = """
import gojail, os, sys
with gojail.Pool(2) as pool, gojail.Session() as session:
    session.run("x = 'kept'")
    earlier = pool.submit(["sh", "-c", "sleep 0.5; echo earlier"])
    if os.fork() == 0:
        print(pool.run("print('child')").stdout, end="")
        for use in lambda: session.run("x = 0"), earlier.result:
            try:
                use()
            except gojail.Error:
                print("refused")
        sys.exit()
    assert os.wait()[1] == 0
    print(earlier.result().stdout, session.run("x").value, sep="")
"""
    assert python("-c", script).split() == ["child", "refused", "refused", "earlier", "'kept'"]


def test_forks_while_threads_start_jails():
    script = """
import gojail, multiprocessing
from concurrent.futures import ThreadPoolExecutor
pool = gojail.Pool(1)
def child():
    pool.run(["true"]).check()
    gojail.run(["true"]).check()
with ThreadPoolExecutor(3) as threads:
    runs = [threads.submit(child) for _ in range(60)]
    children = [multiprocessing.get_context("fork").Process(target=child) for _ in range(12)]
    for process in children:
        process.start()
    for process in children:
        process.join()
print({run.result() for run in runs}, {process.exitcode for process in children})
"""
    assert python("-c", script) == "{None} {0}\n"
