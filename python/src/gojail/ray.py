"""Map jobs over a Ray cluster. Each node needs this package and the gojail binary.

>>> for result in gojail.ray.map(f"print({n} ** 2)" for n in range(1_000_000)):
...     print(result.id, result.stdout)

Jobs travel in chunks, as ordinary Ray tasks: Ray spreads them, runs them again if their node
dies, and gives each task one outcome. A worker process keeps its warm pool between tasks.
"""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import ray
from ray.exceptions import LocalRayletDiedError, NodeDiedError, ObjectLostError, OutOfMemoryError, WorkerCrashedError

from ._errors import Error
from ._options import split
from ._pool import Pool
from ._request import Job, Request, request_of, without_id
from ._result import Result
from ._window import check_is_many

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import Flags, RunOptions

__all__ = ["map"]

_CHUNK_MS = 200  # long enough to hide the cost of a task, and short enough to stream and to balance
_MAX_CHUNK = 64
_MAX_POOLS = 4  # in a worker, one for each set of flags


def map(
    jobs: Iterable[Job],
    *,
    ordered: bool = True,
    window: int | None = None,
    retries: int = 3,
    ray_options: Mapping[str, Any] | None = None,
    **options: Unpack[RunOptions],
) -> Generator[Result, None, None]:
    """Yields exactly one result for each job, as `Pool.map` does; it takes the options of `gojail.run`.

    No more than `window` jobs are taken ahead of the results; by default that follows the size
    of the cluster. A job whose worker dies runs again, up to `retries` times, and then gets the
    status "error". `ray_options` are for the tasks: resources, a scheduling strategy and so on.
    """
    check_is_many(jobs)
    if window is not None and window < 1:
        raise ValueError(f"window must be above 0, not {window}")
    own, flags = split(options)
    cpus = math.ceil(float(flags.get("cpus") or 1))
    task_options: dict[str, Any] = {"num_cpus": cpus, "max_retries": retries, "retry_exceptions": [Error]}
    task = ray.remote(_run_chunk).options(**{**task_options, **(ray_options or {})})
    source = _Source(_request_of(job, own, position) for position, job in enumerate(jobs))
    pace = _Pace(window, ordered)
    flight: dict[Any, list[tuple[Any, bool]]] = {}  # each task's ids, and which are judged; oldest first
    taken = 0
    try:
        while True:
            while (size := pace.next_size(len(flight), taken)) and (chunk := source.take(size)):
                # The ids stay here, so they need not be picklable.
                sent = task.remote(flags, [without_id(each) for each in chunk])
                flight[sent] = [(each["id"], "cases" in each or "tests" in each) for each in chunk]
                taken += len(chunk)
            if not flight:
                break
            done = next(iter(flight)) if ordered else ray.wait(list(flight))[0][0]
            results = _collect(done, flight[done])
            taken -= len(flight.pop(done))
            pace.learn(results)
            yield from results
    finally:
        for abandoned in flight if ray.is_initialized() else ():
            ray.cancel(abandoned)
    if source.failure:
        raise source.failure


def _request_of(job: Job, options: Mapping[str, Any], position: int) -> Request:
    request = request_of(job, options, position)
    if "session" in request:
        raise ValueError("a job on Ray may run on any worker, so it cannot name a session: use a Session in an actor")
    if "on_output" in request:
        raise ValueError("a job on Ray runs in another process, so it cannot have on_output: read its result's stdout")
    return request


class _Source:
    """Holds back the error of the caller's iterator until the jobs before it have their results."""

    def __init__(self, requests: Iterator[Request]) -> None:
        self._requests = requests
        self.failure: Exception | None = None

    def take(self, count: int) -> list[Request]:
        chunk = []
        try:
            for _, request in zip(range(count), self._requests):
                chunk.append(request)
        except Exception as error:
            self.failure = error
        return chunk


class _Pace:
    """Sizes the chunks by how long jobs take, and their number by the cluster, which may grow."""

    def __init__(self, window: int | None, ordered: bool) -> None:
        self._window = window
        self._tasks_per_cpu = 16 if ordered else 3  # In order, finished chunks wait behind a slow one.
        self._size, self._cpus, self._counted = 1, 1, -math.inf

    def next_size(self, tasks: int, jobs: int) -> int:
        """Returns the size of the chunk to send now, or 0 if enough are in flight."""
        if ray.is_initialized() and time.monotonic() - self._counted > 1:
            self._cpus, self._counted = max(int(ray.cluster_resources().get("CPU", 1)), 1), time.monotonic()
        if self._window is None:
            return self._size if tasks < self._tasks_per_cpu * self._cpus else 0
        size = min(self._size, max(self._window // (2 * self._cpus), 1))
        return size if jobs + size <= self._window else 0

    def learn(self, results: list[Result]) -> None:
        runs = [run for result in results for run in (*(result.cases or [result]), result.compile) if run]
        job_ms = (len(runs) + sum(run.usage.wall_ms for run in runs)) / len(results)
        self._size = max(min(int(_CHUNK_MS / job_ms), 2 * len(results), _MAX_CHUNK), 1)


def _collect(task: Any, jobs: list[tuple[Any, bool]]) -> list[Result]:
    try:
        answers: list[dict[str, Any]] = ray.get(task)
    except (WorkerCrashedError, NodeDiedError, LocalRayletDiedError, ObjectLostError, OutOfMemoryError) as error:
        message = f"the job was lost with its Ray worker ({type(error).__name__}): raise retries, or see Ray's logs"
        lost = {"status": "error", "exit_code": 125, "message": message}
        answers = [{**lost, "verdict": "inconclusive", "passed": 0} if is_judged else lost for _, is_judged in jobs]
    return [Result.from_json({**answer, "id": own}) for (own, _), answer in zip(jobs, answers)]


_pools: dict[str, Pool] = {}  # in a worker; the least recently used is first


def _run_chunk(flags: Flags, requests: list[Request]) -> list[dict[str, Any]]:
    # Ray cancels by way of SIGINT's handler, and a cluster started in the background has none.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)
    key = repr(sorted(flags.items()))
    pool = _pools.pop(key, None) or Pool(jobs=1, **flags)
    try:
        futures = [pool.submit(request) for request in requests]
        answers = [future.result().raw for future in futures]
        if any(answer["status"] == "canceled" for answer in answers):
            raise Error("gojail batch was told to end, as when its node shuts down")
    except BaseException:
        pool.close(cancel=True)
        raise
    _pools[key] = pool
    if len(_pools) > _MAX_POOLS:
        _pools.pop(next(iter(_pools))).close()
    return answers
