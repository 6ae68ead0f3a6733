from __future__ import annotations

from collections.abc import AsyncGenerator, Generator
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from ._batch import Batch
from ._errors import Error
from ._output import Feed, Output
from ._pending import Pending
from ._promise import Promise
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

    def _pieces(self) -> Generator[Output | Promise[None], None, None]:
        """Yields the output, and in its gaps what to wait for."""
        try:
            while True:
                self._feed.is_read = True
                news, has_ended = self._feed.news, self.done()
                output = self._feed.take()
                if has_ended and not output:
                    break
                yield output or news
        finally:
            self._feed.is_read = False
        self._pending.result()

    def __iter__(self) -> Generator[Output, None, None]:
        self._batch.refuse_callback()
        with closing(self._pieces()) as pieces:
            for piece in pieces:
                if isinstance(piece, Output):
                    yield piece
                else:
                    piece.result()

    async def __aiter__(self) -> AsyncGenerator[Output, None]:
        import asyncio

        with closing(self._pieces()) as pieces:
            for piece in pieces:
                if isinstance(piece, Output):
                    yield piece
                else:
                    await asyncio.wrap_future(piece)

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
