"""What Pool and Session share: a batch, and the ways to wait for it and to end it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from concurrent.futures import Future
from typing import TYPE_CHECKING

from ._batch import Batch
from ._command import Command
from ._output import Feed
from ._pending import Pending
from ._request import Job, Request, request_of
from ._result import Result
from ._running import Running

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._options import JobOptions


class Client(ABC):
    def __init__(self, command: Command, ahead: int) -> None:
        self._command, self._ahead = command, ahead
        self._batch = self._new_batch()
        try:  # to hear what gojail says of its flags. Closing a session that does not exist runs nothing.
            self._batch.submit({"session": "-", "close": True}).result()
        except BaseException:
            self._batch.close(cancel=True)
            raise

    def _new_batch(self) -> Batch:
        batch = Batch(self._command, self._ahead)
        batch.close_with(self._batch_owner(), cancel=False)
        return batch

    def _batch_owner(self) -> object:
        return self

    @abstractmethod
    def _submit(self, request: Request) -> Pending: ...

    def submit(self, job: Job, **options: Unpack[JobOptions]) -> Future[Result]:
        """Queues a job and returns at once. Its limits can only be tighter than the flags."""
        return self._submit(request_of(job, options))

    def run(self, job: Job, **options: Unpack[JobOptions]) -> Result:
        """Submits a job and waits for its result. If that is interrupted, the job is killed."""
        return self._ask(request_of(job, options))

    async def arun(self, job: Job, **options: Unpack[JobOptions]) -> Result:
        """`run` for asyncio. Cancelling the task kills the job."""
        return await self._aask(request_of(job, options))

    def _ask(self, request: Request) -> Result:
        self._batch.refuse_callback()
        pending = self._submit(request)
        try:
            return pending.result()
        finally:
            pending.abandon()

    async def _aask(self, request: Request) -> Result:
        import asyncio

        pending = self._submit(request)
        try:
            return await asyncio.wrap_future(pending)
        finally:
            pending.abandon()

    def start(self, job: Job, **options: Unpack[JobOptions]) -> Running:
        """Returns once the program runs, or has been refused."""
        self._batch.refuse_callback()
        feed = Feed()
        pending = self._submit({**request_of(job, options), "feed": feed})
        try:
            pending.then(feed.end)
            feed.started.result()
            return Running(self, self._batch, pending, feed)
        except BaseException:
            pending.abandon()
            raise

    async def astart(self, job: Job, **options: Unpack[JobOptions]) -> Running:
        """`start` for asyncio."""
        import asyncio

        feed = Feed()
        pending = self._submit({**request_of(job, options), "feed": feed})
        try:
            pending.then(feed.end)
            await asyncio.wrap_future(feed.started)
            return Running(self, self._batch, pending, feed)
        except BaseException:
            pending.abandon()
            raise

    def close(self, *, cancel: bool = False) -> None:
        """Waits for the submitted jobs, or kills them, and returns when no process is left."""
        self._batch.close(cancel)

    async def aclose(self, *, cancel: bool = False) -> None:
        """`close` for asyncio."""
        await self._batch.aclose(cancel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.close(cancel=failure is not None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        await self.aclose(cancel=failure is not None)
