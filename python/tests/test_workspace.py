import asyncio
import gc
import signal
import subprocess
import time
import tracemalloc
import urllib.request
from contextlib import suppress

import pytest

import gojail
from support import PATIENCE, eventually, processes_with, unique_seconds


def sh(script):
    return ["sh", "-c", script]


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a.txt").write_text("one\n")
    return tmp_path


@pytest.fixture
def session(repository):
    session = gojail.Session(volume=f"{repository}:/work:cow", workdir="/work", timeout=0)
    yield session
    session.close(cancel=True)


def test_files_go_in_and_out_and_come_back_as_a_patch(session, repository):
    session.write_file("bin/add", "#!/bin/sh\necho two >> a.txt", executable=True)
    session.write_file("data", b"\0\xff")
    step = session.run(["../bin/add"], workdir="src", fetch="a.txt").check()
    assert step.file("a.txt") == session.read_file("src/a.txt") == b"one\ntwo\n"
    assert step.new_changes == [gojail.Change("/work/src/a.txt", "modified")]
    assert session.run("open('data', 'rb').read()").value == repr(b"\0\xff")
    subprocess.run(["git", "apply"], input=session.diff()["/work"], text=True, cwd=repository, check=True)
    assert (repository / "src/a.txt").read_text() == "one\ntwo\n"
    assert (repository / "data").read_bytes() == b"\0\xff"


def test_a_bad_path_raises_and_the_session_lives_on(session):
    session.run("x = 7")
    with pytest.raises(gojail.JobError, match="no such file"):
        session.read_file("missing")
    with pytest.raises(gojail.JobError, match="writable mount"):
        session.write_file("/usr/x", "")
    assert session.run("x").value == "7"


def test_a_single_run_streams_and_fetches(repository):
    seen = []
    result = gojail.run(
        sh(r"printf '\377' >&2; echo x > b"),
        volume=f"{repository}:/work:cow",
        workdir="/work",
        on_output=seen.append,
        fetch=["b"],
        diff=True,
    )
    assert [(output.stream, output.data) for output in seen] == [("stderr", b"\xff")]
    assert result.file("b") == b"x\n"
    assert "+x" in result.patches["/work"]


def test_a_callback_that_fails_kills_its_job(session):
    for run in session.run, lambda *job, **options: gojail.run(*job, timeout=0, **options):
        with pytest.raises(ZeroDivisionError):
            run(sh("echo first; sleep 100"), on_output=lambda _: 1 / 0)
    with pytest.raises(gojail.Error, match="a callback cannot wait"):
        session.run(["echo"], on_output=lambda _: session.run(["true"]))
    assert session.run(["true"]).ok


def test_a_background_server_is_reached_read_and_killed():
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with gojail.Session(publish=8000) as session:
        with session.start(["python3", "-m", "http.server", "8000"], background=True) as server:
            assert any("Serving" in output.text for output in server)
            session.write_file("page", "up")
            assert direct.open(f"http://127.0.0.1:{server.ports[8000]}/page").read() == b"up"
            assert session.run(["true"]).ports == server.ports
            assert not server.done()
        assert server.wait().status == "canceled"
        left = session.submit(["sleep", "100"], background=True)
    assert left.result(0).status == "canceled"


def test_a_job_that_cannot_start_has_no_output(pool):
    running = pool.start({"cod": "1"})
    assert (list(running), running.wait().status) == ([], "error")


def test_a_slow_loop_gets_all_of_the_output_in_flat_memory(pool):
    size, got = 100 << 20, 0
    tracemalloc.start()
    try:
        running = pool.start(sh(f"yes {'x' * 200} | head -c {size}"), max_output=1000)
        for output in running:
            time.sleep(0 if got else 1)
            got += len(output.text)
        assert tracemalloc.get_traced_memory()[1] < size / 4
    finally:
        tracemalloc.stop()
    assert (got, running.dropped) == (size, 0)


def test_unread_output_holds_up_no_other_step(session):
    flood = session.start(sh(f"yes {'x' * 200} | head -c 30m; touch done"), background=True)
    output = iter(flood)
    first = next(output)
    session.run(sh("until [ -e done ]; do sleep 0.01; done")).check()
    assert len(first.text) + sum(len(rest.text) for rest in output) + flood.dropped == 30 << 20
    assert flood.dropped > 0


def test_an_interrupt_kills_the_step_and_the_next_result_tells_what_it_cost(session):
    seconds = unique_seconds()
    session.run("x = 7")
    stubborn = "import signal, time; signal.signal(2, signal.SIG_IGN); print(flush=True); time.sleep(100)"
    handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        for job, is_lost in (sh(f"echo; sleep {seconds}"), False), (stubborn, True):
            with pytest.raises(KeyboardInterrupt):
                session.run(job, on_output=lambda _: signal.raise_signal(signal.SIGUSR1))
            session.write_file("kept", "")
            after = session.run("x")
            assert (after.session_lost, after.ok) == (is_lost, not is_lost)
            assert not processes_with(seconds)
    finally:
        signal.signal(signal.SIGUSR1, handler)
    assert not session.run("1").session_lost


def test_forks_run_side_by_side_and_close_in_any_order(session):
    seconds = unique_seconds()
    session.submit(sh("echo first > n"), env={"A": "a"})
    one, two = session.fork(), session.fork()
    slow, queued = one.submit(["sleep", seconds]), one.submit(["true"])
    eventually(lambda: processes_with(seconds))
    assert two.run(sh("echo $A >> n; cat n")).stdout == "first\na\n"
    assert session.read_file("n") == b"first\n"
    one.close(cancel=True)
    assert not processes_with(seconds)
    assert slow.result(0).status == "canceled"
    assert isinstance(queued.exception(0), gojail.Error)
    session.close()
    with pytest.raises(gojail.Error, match="closed"):
        session.run("1")
    with two:
        assert two.read_file("n") == b"first\na\n"


def test_a_dropped_fork_ends(session):
    seconds = unique_seconds()
    session.fork().run(sh(f"sleep {seconds} &")).check()
    gc.collect()
    eventually(lambda: not processes_with(seconds))
    assert session.run(["true"]).ok


def test_asyncio(session, pool):
    async def main():
        await session.awrite_file("n", "1")
        async with await session.afork() as fork:
            async with await fork.astart(sh("cat n; echo 2 > n")) as running:
                assert [output.text async for output in running] == ["1"]
                assert (await running.await_result()).ok
            assert await fork.aread_file("n") == b"2\n"
        assert "+1" in (await session.adiff())["/work"]

        async def drain(job):
            return [result async for result in pool.amap([job] * 9)]

        for run in session.arun, pool.arun, drain:
            seconds = unique_seconds()
            task = asyncio.ensure_future(run(["sleep", seconds]))
            while not processes_with(seconds):
                await asyncio.sleep(0.01)
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
            eventually(lambda seconds=seconds: not processes_with(seconds))

    asyncio.run(asyncio.wait_for(main(), PATIENCE))
