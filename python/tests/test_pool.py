import asyncio
import itertools
import os
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import gojail
from support import PATIENCE, eventually, own_batch, processes_with, unique_seconds


def test_map_keeps_order_and_ids(pool):
    jobs = ["import time; time.sleep(0.2); print(0)", ["echo", "1"], {"id": ("own",), "code": "print(2)"}]
    assert [(r.id, r.stdout) for r in pool.map(jobs)] == [(0, "0\n"), (1, "1\n"), (("own",), "2\n")]


def test_unordered_map_does_not_wait_for_a_slow_job(pool):
    results = pool.map([["sleep", "100"], *["pass"] * 30], ordered=False)
    assert sorted(next(results).id for _ in range(30)) == list(range(1, 31))


@pytest.mark.parametrize("ordered", [True, False])
def test_map_takes_and_holds_little(pool, ordered):
    taken, earlier = itertools.count(), []
    results = pool.map(("pass" for _ in taken), window=5, ordered=ordered)
    for _ in range(50):
        earlier.append(weakref.ref(next(results)))
    assert next(taken) <= 55
    assert sum(result() is not None for result in earlier) <= 3


def test_bad_jobs_get_results_and_the_rest_go_on(pool):
    jobs = [{"cod": "1"}, "'\ud800'", "#" * (33 << 20), {"code": "1", "timeout": 1000}, ["echo", 1], "pass"]
    *refused, last = pool.map(jobs)
    assert last.ok
    for result, words in zip(refused, ["did you mean code", "UTF-8", "32 MiB", "timeout", "list of strings"]):
        assert result.status == "error"
        assert words in result.message
        assert not result.message.startswith("line")


@pytest.mark.parametrize("ordered", [True, False])
def test_a_failing_source_loses_no_result(pool, ordered):
    ids = []
    with pytest.raises(TypeError, match="not a NoneType"):
        for result in pool.map(["pass"] * 5 + [None], ordered=ordered):
            ids.append(result.id)
    assert sorted(ids) == list(range(5))


def test_mistakes_are_refused_at_once(pool):
    with pytest.raises(TypeError, match="not one str"):
        next(pool.map("print(1)"))
    with pytest.raises(ValueError, match="window"):
        next(pool.map([], window=0))
    with pytest.raises(ValueError, match="jobs"):
        gojail.Pool(0)
    with pytest.raises(gojail.Error, match="cannot preload no_such_module"):
        gojail.Pool(preload=["json", "no_such_module"])


def test_a_jobs_fields_win_over_the_options(pool):
    job = {"command": ["sh", "-c", "echo $A$B; cat - a b"], "env": {"B": "job"}, "files": {"b": "b"}, "stdin": "-"}
    (result,) = pool.map([job], env={"A": "map", "B": "map"}, files={"a": b"a", "b": b"?"}, stdin=b"\xff")
    assert result.stdout == "mapjob\n-ab"


def test_threads_share_a_pool(pool):
    def echo(n):
        text = f"{n} " * 100_000  # more than the socket holds, both ways
        return pool.run(["cat"], stdin=text).stdout == text

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(echo, range(40)))


def test_close_waits_but_skips_cancelled_jobs():
    with gojail.Pool(1) as pool:
        futures = [pool.submit(["sleep", "0.5"])] + [pool.submit("pass") for _ in range(20)]
        assert futures.pop(-2).cancel()
    assert all(future.result(0).ok for future in futures)
    with pytest.raises(gojail.Error, match="closed"):
        pool.run("pass")


def test_an_exception_kills_the_jobs():
    seconds = unique_seconds()
    with pytest.raises(KeyError), gojail.Pool(1, timeout=0) as pool:
        futures = [pool.submit(["sleep", seconds]) for _ in range(20)]
        eventually(lambda: processes_with(seconds))
        raise KeyError
    assert not processes_with(seconds)
    assert futures[0].result(0).status == "canceled"
    assert isinstance(futures[-1].exception(0), gojail.Error)


def test_a_callback_may_close_the_pool(pool):
    pool.submit(["sleep", "0.1"]).add_done_callback(lambda _: pool.close())
    pool.close()


def test_a_dead_batch_fails_every_future():
    name = unique_seconds()
    with gojail.Pool(1, name=name, timeout=0) as pool:
        futures = [pool.submit(["sleep", name]) for _ in range(20)]
        eventually(lambda: processes_with(name))
        os.kill(own_batch(name), signal.SIGKILL)
        for future in futures:
            assert "killed by signal 9" in str(future.exception(PATIENCE))
        with pytest.raises(gojail.Error, match="killed by signal 9"):
            pool.submit("pass")


def test_asyncio():
    async def source():
        for n in range(20):
            yield f"print({n})"

    async def main():
        async with gojail.Pool(2) as pool:
            results = await asyncio.gather(*(pool.arun(f"print({n})") for n in range(20)))
            results += [result async for result in pool.amap(source(), window=3)]
            assert [int(result.stdout) for result in results] == [*range(20)] * 2
            assert len([result async for result in pool.amap(["pass"] * 9, ordered=False)]) == 9

    asyncio.run(main())


def test_judging(tmp_path):
    log = tmp_path / "audit.jsonl"
    cases = [{"stdin": b"\xff", "expected": b"\xff"}, {"stdin": "a", "expected": "b", "name": "second"}]
    with gojail.Pool(audit=log, compile_timeout=60) as pool:
        result = pool.run({"id": "own", "command": ["cat"]}, cases=cases)
        assert (result.verdict, result.passed, result.ok, result.exit_code) == ("wrong_answer", 1, False, 0)
        assert [(case.name, case.verdict) for case in result.cases] == [("", "accepted"), ("second", "wrong_answer")]
        assert log.read_text().count('"id":"own","stage":"case"') == 2
        replies = [{"reply": "```py\nx = 1\n```"}, {"reply": "```py\nx = 2\n```"}, {"reply": ""}]
        verdicts = [result.verdict for result in pool.map(replies, tests="assert x == 1")]
        assert verdicts == ["accepted", "wrong_answer", "compile_error"]
    result = gojail.run("int main( {", language="c", compile_memory="512m", stop_on_failure=True, cases=cases)
    assert (result.status, result.compile.exit_code) == ("compile_error", 1)
    assert "main.c" in result.explain()
