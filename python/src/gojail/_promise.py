"""A future that is safe to interrupt.

A signal handler can raise between any two bytecodes of the main thread. concurrent.futures.Future
may then keep its lock, and block whoever completes it. Here every change is one call into C.
"""

from __future__ import annotations

import _thread
import logging
import math
import os
import time
from collections import deque
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from ._errors import Error

T = TypeVar("T")

_SIGNAL_CHECK = 0.1  # seconds; a signal that comes just before a wait does not end it, nor does ray.cancel
_CANCELLED = object()


class Promise(futures.Future[T]):
    """The base class's state is a copy, kept for concurrent.futures.wait and as_completed."""

    def __init__(self) -> None:
        super().__init__()
        self._owner = os.getpid()
        self._claim: dict[str, object] = {}  # by the first to run or to cancel it
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._reactions: deque[Callable[[Promise[T]], object]] = deque()

    def cancelled(self) -> bool:
        return self._claim.get("by") is _CANCELLED

    def done(self) -> bool:
        return self._outcome is not None or self.cancelled()

    def running(self) -> bool:
        return bool(self._claim) and not self.done()

    def cancel(self) -> bool:
        if self.done() or self._claim.setdefault("by", _CANCELLED) is not _CANCELLED:
            return self.cancelled()
        self._announce()
        return True

    def result(self, timeout: float | None = None) -> T:
        value: T
        value, error = self._wait(timeout)
        if error is not None:
            raise error
        return value

    def exception(self, timeout: float | None = None) -> BaseException | None:
        return self._wait(timeout)[1]

    def add_done_callback(self, fn: Callable[[Promise[T]], object]) -> None:
        self.then(partial(_call_and_log, fn))

    def then(self, reaction: Callable[[Promise[T]], object]) -> None:
        """Adds a callback that cannot fail, so that what a signal handler raises in it is not swallowed."""
        if self.done():
            reaction(self)
            return
        self._reactions.append(reaction)
        if self.done():
            self._announce()

    def claim(self) -> bool:
        """Returns whether the caller is the first to run it. If so, it can no longer be cancelled."""
        caller = object()
        return self._claim.setdefault("by", caller) is caller

    def set_running_or_notify_cancel(self) -> bool:
        if self.claim():
            return True
        self._finish(None, self._copy_cancellation)
        return False

    def set_result(self, result: T) -> None:
        self._finish((result, None), partial(super().set_result, result))

    def set_exception(self, exception: BaseException | None) -> None:
        self._finish((None, exception), partial(super().set_exception, exception))

    def _copy_cancellation(self) -> None:
        super().cancel()
        super().set_running_or_notify_cancel()

    def _finish(self, outcome: tuple[Any, BaseException | None] | None, copy: Callable[[], None]) -> None:
        locked = self._condition.acquire(blocking=False)
        self._outcome = outcome
        if locked and not self._waiters:
            copy()
        else:  # An interrupted wait or as_completed may never release this lock, or its waiter's.
            try:
                _thread.start_new_thread(copy, ())
            except RuntimeError:  # The interpreter is exiting, or has no thread to give.
                copy()
        if locked:
            self._condition.release()
        self._announce()

    def _announce(self) -> None:
        self._bell.put(None)
        while True:
            try:
                reaction = self._reactions.popleft()
            except IndexError:
                return
            reaction(self)

    def _wait(self, timeout: float | None) -> tuple[Any, BaseException | None]:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not self.done():
            if self._owner != os.getpid():
                raise Error("this job was submitted before the fork, and only the parent gets its result")
            left = deadline - time.monotonic()
            if left <= 0:
                raise futures.TimeoutError
            with suppress(Empty):
                self._bell.put(self._bell.get(timeout=min(left, _SIGNAL_CHECK)))  # It rings on for the next waiter.
        if self._outcome is None:
            raise futures.CancelledError
        return self._outcome


def _call_and_log(callback: Callable[[Promise[T]], object], promise: Promise[T]) -> None:
    try:
        callback(promise)
    except Exception:
        logging.getLogger("concurrent.futures").exception("exception calling callback for %r", promise)
