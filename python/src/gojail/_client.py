"""What Pool and Session share: a batch, and the ways to wait for it and to end it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from concurrent.futures import Future
from typing import TYPE_CHECKING

from ._batch import Batch
from ._command import Command
from ._promise import Promise
from ._request import Job, Request, request_of
from ._result import Result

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
        batch.close_with(self, cancel=False)
        return batch

    @abstractmethod
    def _submit(self, request: Request) -> Promise[Result]: ...

    def submit(self, job: Job, **options: Unpack[JobOptions]) -> Future[Result]:
        """Queues a job and returns at once. Its limits can only be tighter than the flags."""
        return self._submit(request_of(job, options))

    def run(self, job: Job, **options: Unpack[JobOptions]) -> Result:
        """Submits a job and waits for its result. If that is interrupted, a started job runs on to its limits."""
        future = self.submit(job, **options)
        try:
            return future.result()
        finally:
            future.cancel()

    async def arun(self, job: Job, **options: Unpack[JobOptions]) -> Result:
        """`run` for asyncio. If the task is cancelled, a job that has been started runs on to its limits."""
        import asyncio

        return await asyncio.wrap_future(self.submit(job, **options))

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
