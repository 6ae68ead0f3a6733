from __future__ import annotations

import os
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from typing import TYPE_CHECKING

from ._batch import Batch
from ._client import Client
from ._command import Command
from ._pending import Pending
from ._request import Job, Request, request_of
from ._result import Result
from ._window import Window, check_is_many

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import Flags, JobOptions


class Pool(Client):
    """Runs many jobs, each in a fresh jail, and forks Python jobs from a warm interpreter.

    Threads may share a pool. In a forked child it starts a process of its own.
    """

    def __init__(self, jobs: int | None = None, **flags: Unpack[Flags]) -> None:
        """`jobs` run at a time; by default, one for each processor."""
        self.jobs = len(os.sched_getaffinity(0)) if jobs is None else jobs
        if not isinstance(self.jobs, int) or self.jobs < 1:
            raise ValueError(f"jobs must be a whole number above 0, not {jobs!r}")
        self._after_fork: dict[int, Batch] = {}  # by process, so that its threads agree on one without a lock
        super().__init__(Command.of({**flags, "jobs": self.jobs}), ahead=2 * self.jobs + 2)

    def _submit(self, request: Request) -> Pending:
        if self._batch.inherited and not self._batch.closed:
            self._batch = self._after_fork.setdefault(os.getpid(), self._new_batch())
        return self._batch.submit(request)

    def map(
        self, jobs: Iterable[Job], *, ordered: bool = True, window: int | None = None, **options: Unpack[JobOptions]
    ) -> Generator[Result, None, None]:
        """Yields one result for each job, in order or else as they end. Its `id` is the job's own, or its position.

        No more than `window` jobs are taken ahead of the results, so `jobs` may be endless.
        """
        check_is_many(jobs)
        with self._window(ordered, window) as flight:
            source = iter(jobs)
            while flight.open:
                try:
                    job = self._submit(request_of(next(source), options, flight.added))
                except Exception as error:
                    flight.close(error)
                else:
                    flight.add(job)
                while flight.due:
                    yield flight.take()

    async def amap(
        self,
        jobs: Iterable[Job] | AsyncIterable[Job],
        *,
        ordered: bool = True,
        window: int | None = None,
        **options: Unpack[JobOptions],
    ) -> AsyncGenerator[Result, None]:
        """`map` for asyncio."""
        check_is_many(jobs)
        with self._window(ordered, window) as flight:
            source = _each(jobs)
            while flight.open:
                try:
                    job = self._submit(request_of(await source.__anext__(), options, flight.added))
                except Exception as error:
                    flight.close(error)
                else:
                    flight.add(job)
                while flight.due:
                    yield await flight.atake()

    def _window(self, ordered: bool, size: int | None) -> Window:
        if size is None:  # In order, finished results wait behind a slow job, which must not idle the others.
            size = self._ahead + (256 if ordered else self.jobs)
        return Window(size, ordered)


async def _each(jobs: Iterable[Job] | AsyncIterable[Job]) -> AsyncGenerator[Job, None]:
    if isinstance(jobs, AsyncIterable):
        async for job in jobs:
            yield job
    else:
        for job in jobs:
            yield job
