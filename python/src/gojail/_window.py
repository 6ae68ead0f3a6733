"""The jobs that a map has taken and not yet given back."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping

from ._pending import Pending
from ._promise import Promise
from ._result import Result


def check_is_many(jobs: object) -> None:
    if isinstance(jobs, (str, bytes, Mapping)):
        raise TypeError(f"map takes a list or an iterator of jobs, not one {type(jobs).__name__}")


class Window:
    """A line of places. A job that ends takes its own place, or without order the first that is free."""

    def __init__(self, size: int, ordered: bool) -> None:
        if size < 1:
            raise ValueError(f"window must be above 0, not {size}")
        self._size, self._ordered = size, ordered
        self._places: deque[Promise[Promise[Result]]] = deque()
        self._free: deque[Promise[Promise[Result]]] = deque()
        self._jobs: set[Pending] = set()
        self.open = True  # more jobs may come
        self.added = 0

    def __enter__(self) -> Window:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        for job in self._jobs:
            job.cancel()
        if failure is not GeneratorExit:  # A loop that breaks lets the started jobs finish.
            for job in self._jobs:
                job.abandon()

    def close(self, cause: Exception) -> None:
        """Takes no more jobs. If the source has failed, its error comes after the results so far."""
        self.open = False
        if not isinstance(cause, (StopIteration, StopAsyncIteration)):
            self._new_place().set_exception(cause)

    def add(self, job: Pending) -> None:
        place = self._new_place()
        self._jobs.add(job)
        self.added += 1
        # A callback that held the place would make a cycle, and results would wait for the garbage collector.
        free = deque() if self._ordered else self._free
        free.append(place)
        job.then(lambda ended: free.popleft().set_result(ended))

    def _new_place(self) -> Promise[Promise[Result]]:
        place: Promise[Promise[Result]] = Promise()
        place.claim()
        self._places.append(place)
        return place

    @property
    def due(self) -> bool:
        """Whether to take a result before adding another job."""
        places = self._places
        return bool(places) and (not self.open or len(places) >= self._size or places[0].done())

    def take(self) -> Result:
        job = self._places.popleft().result()
        self._jobs.discard(job)
        return job.result()

    async def atake(self) -> Result:
        import asyncio

        await asyncio.wrap_future(self._places[0])
        return self.take()
