from __future__ import annotations

from collections.abc import AsyncGenerator, Generator
from contextlib import suppress
from typing import TYPE_CHECKING

from ._batch import Batch
from ._errors import Error
from ._output import Feed, Output
from ._pending import Pending
from ._result import Result

if TYPE_CHECKING:
    from typing_extensions import Self


class Running:
    """A job that has been started. Iterate over it for its output; leaving a `with` block kills it.

    Up to 8 MiB wait to be read. Past that, a slow loop holds up the program. If there is no loop, or
    that would hold up other jobs too, the oldest output gives way and is counted in `dropped`.
    """

    def __init__(self, owner: object, batch: Batch, pending: Pending, feed: Feed) -> None:
        self._owner = owner  # which would end the job if it were collected
        self._batch, self._pending, self._feed = batch, pending, feed

    @property
    def ports(self) -> dict[int, int]:
        """The host's port for each of the jail's that is published."""
        return self._feed.started.result()

    @property
    def dropped(self) -> int:
        """How many bytes of output were not read in time."""
        return self._feed.dropped

    def done(self) -> bool:
        return self._pending.done()

    def kill(self) -> None:
        """Ends the job and all that it has started. Its result then has the status "canceled"."""
        self._pending.kill()

    def wait(self, timeout: float | None = None) -> Result:
        """Returns the result once the job has ended. An interrupt or a TimeoutError leaves it running."""
        self._batch.refuse_callback()
        self._feed.is_read = False
        return self._pending.result(timeout)

    async def await_result(self) -> Result:
        """`wait` for asyncio."""
        import asyncio

        self._feed.is_read = False
        return await asyncio.wrap_future(self._pending)

    def __iter__(self) -> Generator[Output, None, None]:
        self._batch.refuse_callback()
        try:
            while True:
                self._feed.is_read = True
                news, has_ended = self._feed.news, self.done()
                if output := self._feed.take():
                    yield output
                elif has_ended:
                    break
                else:
                    news.result()
        finally:
            self._feed.is_read = False
        self._pending.result()

    async def __aiter__(self) -> AsyncGenerator[Output, None]:
        import asyncio

        try:
            while True:
                self._feed.is_read = True
                news, has_ended = self._feed.news, self.done()
                if output := self._feed.take():
                    yield output
                elif has_ended:
                    break
                else:
                    await asyncio.wrap_future(news)
        finally:
            self._feed.is_read = False
        self._pending.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        with suppress(Error):  # It has ended with gojail.
            self.wait()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.kill()
        with suppress(Error):
            await self.await_result()
