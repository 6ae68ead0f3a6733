"""A job's output as it is written."""

from __future__ import annotations

from base64 import b64decode
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from ._promise import Promise, T

_MAX_UNREAD = 8 << 20
_OVERHEAD = 256  # of a piece, in memory


@dataclass(frozen=True)
class Output:
    """A piece of a stream. It splits no character, but may split a line."""

    stream: Literal["stdout", "stderr"]
    text: str
    data_base64: str = field(default="", repr=False)

    @property
    def data(self) -> bytes:
        """The exact bytes. In `text`, those that are not UTF-8 are replaced."""
        return b64decode(self.data_base64) or self.text.encode()


class Feed:
    """Output between the keeper and an iterator. Each change is one call into C, as in a Promise."""

    def __init__(self) -> None:
        self.started: Promise[dict[int, int]] = _claimed()
        self.news: Promise[None] = _claimed()  # Take it before you look for a piece.
        self.is_read = False  # by a loop, which is worth waiting for
        self.dropped = 0
        self._unread: deque[tuple[int, Output]] = deque()  # with the size of all before it
        self._size = 0

    def start(self, ports: dict[int, int]) -> None:
        if not self.started.done():
            self.started.set_result(ports)

    @property
    def is_full(self) -> bool:
        with suppress(IndexError):
            return self._size - self._unread[0][0] > _MAX_UNREAD
        return False

    def add(self, output: Output) -> None:
        while self.is_full and (oldest := self.take()):
            self.dropped += len(oldest.data)
        self._unread.append((self._size, output))
        self._size += len(output.text) + len(output.data_base64) + _OVERHEAD
        self._ring()

    def take(self) -> Output | None:
        with suppress(IndexError):
            return self._unread.popleft()[1]
        return None

    def end(self, _: object) -> None:
        self.start({})
        self._ring()

    def _ring(self) -> None:
        news, self.news = self.news, _claimed()
        news.set_result(None)


def _claimed() -> Promise[T]:
    """Returns a promise that a cancelled task cannot take from the others who wait for it."""
    promise: Promise[T] = Promise()
    promise.claim()
    return promise
