"""Interrupts one use of the package again and again, and checks what is left. test_interrupts.py runs this.

It needs only the standard library, so that every supported Python can run it: interrupts.py CASE
"""

import asyncio
import faulthandler
import itertools
import os
import random
import signal
import sys
import time
from concurrent import futures
from contextlib import suppress

import gojail
from support import PATIENCE, children_of, eventually

ROUNDS = 40
LONG = ["sleep", "100"]


class Alarm(Exception):
    """What a timeout's signal handler raises. Unlike KeyboardInterrupt, `except Exception` catches it."""


def at_every_point(call, error=KeyboardInterrupt):
    """Raises as each function starts and as each call into C returns, where signal handlers run. Yields after each."""

    def profile(frame, event, _):
        if event in ("call", "c_return") and frame.f_code.co_filename != __file__:
            point = frame.f_code, frame.f_lasti, frame.f_back.f_code, frame.f_back.f_lasti
            if point not in tried:
                tried.add(point)
                raise error

    tried, before = set(), -1
    while len(tried) > before:
        before = len(tried)
        with suppress(error):
            sys.setprofile(profile)
            try:
                call()
            finally:
                sys.setprofile(None)
        yield


def at_random(call, longest, again=0.0):
    """Raises from a real signal's handler, and once more `again` seconds later if given. Yields after each round."""

    def handler(*_):
        if errors:
            raise errors.pop()

    errors = []
    signal.signal(signal.SIGALRM, handler)
    for error in [KeyboardInterrupt, Alarm] * (ROUNDS // 2):
        with suppress(error):
            with suppress(error):
                errors += [error] * (2 if again else 1)
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, longest), again)
                call()
                while errors:
                    time.sleep(0.001)
            errors.clear()
        errors.clear()
        signal.setitimer(signal.ITIMER_REAL, 0)
        yield


def everywhere(call, longest):
    return itertools.chain(at_every_point(call), at_random(call, longest))


def no_children():
    return not children_of(os.getpid())


def run():
    for _ in at_every_point(lambda: gojail.run(["true"], binary=BINARY)):
        assert no_children()
    for _ in at_random(lambda: gojail.run(LONG, timeout=0), 0.01):
        assert no_children()


def run_twice_interrupted():
    for _ in at_random(lambda: gojail.run(LONG, timeout=0, binary=BINARY), 0.01, again=2e-5):
        eventually(no_children)


def open_and_close():
    def use_a_pool():
        with gojail.Pool(1, cold=True, binary=BINARY) as pool:
            pool.submit(["true"])

    for _ in itertools.chain(everywhere(use_a_pool, 0.03), at_random(lambda: gojail.Session().close(), 0.02)):
        eventually(no_children)


def pool():
    with gojail.Pool(1) as pool:
        for _ in everywhere(lambda: pool.run(["true"]), 0.003):
            assert pool.run(["echo", "7"]).stdout == "7\n"


def session():
    with gojail.Session() as session:
        session.run("x = 7")
        for _ in everywhere(lambda: session.run("x"), 0.001):
            assert session.run("x").value == "7"


def workspace():
    def use():
        with session.fork() as fork, fork.start(["sh", "-c", "echo; exec sleep 100"], background=True) as running:
            next(iter(running))

    with gojail.Session() as session:
        session.write_file("n", "7")
        for _ in everywhere(use, 0.02):
            assert session.read_file("n") == b"7"


def maps():
    with gojail.Pool(2) as pool:
        for ordered in True, False:

            def drain(ordered=ordered):
                return list(pool.map([["true"]] * 3, ordered=ordered, window=2))

            for _ in itertools.chain(at_every_point(drain, Alarm), at_random(drain, 0.005)):
                assert pool.run(["true"]).ok


def submitted():
    def use():
        mine[:] = [session.submit("7"), session.submit("7"), session.submit("7")]
        mine[0].add_done_callback(id)
        mine[2].cancel()
        mine[0].done()
        mine[0].result()
        with suppress(RuntimeError):  # An interrupted threading.Event may release its lock twice.
            futures.wait([session.submit("7")])
            list(futures.as_completed([session.submit("7")]))

    mine = []
    with gojail.Session() as session:
        for _ in everywhere(use, 0.003):
            assert session.run("7").value == "7"
            assert all(future.cancelled() or future.result(0).value == "7" for future in mine)


def forks():
    def fork():
        if os.fork() == 0:
            os._exit(0)

    sys.unraisablehook = id  # Python reports and drops what is raised in a fork's hooks.
    for _ in at_every_point(fork):
        with suppress(ChildProcessError):
            os.wait()
        assert gojail.run(["true"]).ok


def cancelled_tasks():
    async def cancel(coroutine, longest, times=1):
        task = asyncio.ensure_future(coroutine)
        await asyncio.sleep(random.uniform(0, longest))
        for _ in range(times):
            task.cancel()
            await asyncio.sleep(0)
        with suppress(asyncio.CancelledError):
            await task

    async def drain(pool):
        return [result async for result in pool.amap([["true"]] * 3, ordered=False)]

    async def close_slowly():
        async with gojail.Pool(1, cold=True, timeout=0) as pool:
            pool.submit(LONG)

    async def main():
        for _ in range(ROUNDS // 3):
            for make in close_slowly, lambda: gojail.arun(LONG, timeout=0):
                await cancel(make(), 0.01)
                assert no_children()
                await cancel(make(), 0.01, times=3)
                eventually(no_children)
        async with gojail.Pool(1) as pool, gojail.Session() as session:
            for _ in range(ROUNDS // 3):
                for coroutine in pool.arun(["true"]), drain(pool), session.arun("7"):
                    await cancel(coroutine, 0.002)
                assert ((await pool.arun(["true"])).ok, (await session.arun("7")).value) == (True, "7")
        abandoned = gojail.arun(LONG, timeout=0)
        abandoned.send(None)
        abandoned.close()

    asyncio.run(main())


if __name__ == "__main__":
    faulthandler.dump_traceback_later(2 * PATIENCE, exit=True)
    random.seed(1)
    BINARY = gojail._command.find_binary()  # The search has many points, and nothing to leak.
    descriptors, threads = os.listdir("/proc/self/fd"), os.listdir("/proc/self/task")
    globals()[sys.argv[1]]()
    eventually(no_children)
    eventually(lambda: os.listdir("/proc/self/fd") == descriptors)
    if sys.argv[1] != "submitted":  # A lock that concurrent.futures.wait has lost keeps a thread.
        eventually(lambda: os.listdir("/proc/self/task") == threads)
