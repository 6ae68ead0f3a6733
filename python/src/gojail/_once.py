"""One job in a batch of its own, started cold: a warm interpreter pays only from the second job."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING

from ._batch import Batch
from ._command import Command
from ._options import split
from ._request import Job, request_of
from ._result import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import RunOptions


def run(job: Job, **options: Unpack[RunOptions]) -> Result:
    """Runs code (a str) or a command (a list) in a fresh jail. gojail's flags are keyword arguments.

    Whatever the program does is reported in the Result. Error means that gojail could not be used.
    """
    call = _Call(job, options)
    try:
        result = call.start().result()
        call.batch.close(cancel=False)
    except BaseException:
        call.batch.close(cancel=True)
        raise
    return result


async def arun(job: Job, **options: Unpack[RunOptions]) -> Result:
    """`run` for asyncio. Cancelling the task kills the job."""
    import asyncio

    call = _Call(job, options)
    try:
        result = await asyncio.wrap_future(call.start())
        await call.batch.aclose(cancel=False)
    except BaseException as error:
        await call.batch.abort(error)
        raise
    return result


class _Call:
    """Owns the batch, so that the job is killed even if a second interrupt cuts the cleanup short."""

    def __init__(self, job: Job, options: Mapping[str, object]) -> None:
        own, flags = split(options)
        self._request = request_of(job, own)
        self.batch = Batch(Command.of({"cold": True, **flags, "jobs": 1}), ahead=1)
        self.batch.close_with(self, cancel=True)

    def start(self) -> Future[Result]:
        future = self.batch.submit(self._request)
        if "on_output" not in self._request:  # If that fails, the job has to be cancelled.
            self.batch.end_input()
        return future
