"""Requests to a batch process, as futures.

A signal handler can raise at any instant in the caller's thread, so that thread holds no lock,
descriptor or process. It only puts on a queue and waits for a Promise. Three threads do the rest:

    keeper   starts the process, reads its answers, reaps it, and fails what is left
    writer   sends the requests, so that neither direction can stall the other
    killer   cancels the process when told to, while the other two may be blocked

They come from _thread, because Thread.start and Thread.join take locks in the caller's thread.
"""

from __future__ import annotations

import _thread
import itertools
import json
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple

from ._command import Command
from ._errors import Error
from ._process import Process
from ._promise import Promise
from ._request import Request, line_of
from ._result import Result

CLOSED = "the pool or session is closed"


class _Queued(NamedTuple):
    number: int
    line: bytes
    id: Any
    future: Promise[Result]


class Batch:
    """It has no process until the first request. In a forked child it refuses requests, and closing waits for none."""

    def __init__(self, command: Command, ahead: int) -> None:
        """At most `ahead` requests are sent and unanswered. The rest can still be cancelled."""
        self._command = command
        self._pid = os.getpid()
        self._numbers = itertools.count()
        self._requests: SimpleQueue[object] = SimpleQueue()  # Anything but a _Queued ends the input.
        self._kill: SimpleQueue[object] = SimpleQueue()
        self._started: Promise[None] = Promise()
        self._ended: Promise[None] = Promise()
        self._ended.claim()
        self.closed = False
        # Only the three threads change these.
        self._threads: set[int] = set()
        self._room = threading.Semaphore(ahead)
        self._sent: dict[int, _Queued] = {}
        self._failure = ""  # why no more can be sent

    @property
    def inherited(self) -> bool:
        return self._pid != os.getpid()

    def close_with(self, owner: object, cancel: bool) -> None:
        """Ends the batch when its owner is collected. The callback is C, so it cannot be interrupted."""
        self._owner = weakref.ref(owner, self._kill.put if cancel else self._requests.put)

    def submit(self, request: Request) -> Promise[Result]:
        if self.inherited and not self.closed:
            raise Error("this session belongs to the parent process: start a new one after a fork")
        number = next(self._numbers)
        queued = _Queued(number, line_of(request, number), request.get("id"), Promise())
        if not self._refusal:
            self._start()
            self._requests.put(queued)
        # The keeper empties the queue after it has set the failure. What comes later is taken back here.
        if self._refusal and queued.future.cancel():
            raise Error(self._refusal)
        return queued.future

    @property
    def _refusal(self) -> str:
        return CLOSED if self.closed else self._failure

    def _start(self) -> None:
        if not self._started.done():
            _thread.start_new_thread(self._keep, ())
        with suppress(CancelledError):  # Another thread has closed it.
            self._started.result()

    def end_input(self) -> None:
        """Lets the process exit as soon as it has answered."""
        self._requests.put(None)

    def close(self, cancel: bool) -> None:
        """Returns when the process is gone. If that wait is interrupted, the jobs are killed."""
        try:
            if self._shut(cancel):
                self._ended.result()
        except BaseException:
            if self._shut(cancel=True):
                self._ended.result()
            raise

    async def aclose(self, cancel: bool) -> None:
        import asyncio

        try:
            if self._shut(cancel):
                await asyncio.wrap_future(self._ended)
        except BaseException as error:
            await self.abort(error)
            raise

    async def abort(self, cause: BaseException) -> None:
        """Kills the jobs of a coroutine that has failed, and waits unless it is being collected."""
        import asyncio

        can_wait = self._shut(cancel=True)
        if can_wait and not isinstance(cause, GeneratorExit):
            await asyncio.wrap_future(self._ended)

    def _shut(self, cancel: bool) -> bool:
        """Takes no more requests, and returns whether there is an end to wait for."""
        self.closed = True
        if self.inherited:
            return False
        (self._kill if cancel else self._requests).put(None)
        never_started = self._started.cancel()
        in_callback = _thread.get_ident() in self._threads
        return not never_started and not in_callback

    def _keep(self) -> None:
        if not self._started.claim():
            return
        self._threads.add(_thread.get_ident())
        try:
            self._serve(Process(self._command))
        except Exception as error:
            if self._started.done():
                raise
            self._started.set_exception(error)
        finally:
            self._threads.clear()
            self._ended.set_result(None)

    def _serve(self, process: Process) -> None:
        helpers = []
        try:
            for work in self._write, self._await_kill:
                helpers.append(self._in_thread(work, process))
            self._started.set_result(None)
            self._read(process)
        except BaseException:  # There is no thread or memory left, or a callback has called sys.exit.
            process.cancel()
            process.hang_up()
            raise
        finally:
            account = process.wait()
            self._failure = self._failure or account
            self.end_input()
            self._room.release()
            self._kill.put(None)
            for helper in helpers:
                helper.result()
            process.release()
            self._fail_the_rest()

    def _in_thread(self, work: Callable[[Process], None], process: Process) -> Promise[None]:
        ended: Promise[None] = Promise()

        def run() -> None:
            self._threads.add(_thread.get_ident())
            try:
                work(process)
            finally:
                self._threads.discard(_thread.get_ident())
                ended.set_result(None)

        _thread.start_new_thread(run, ())
        return ended

    def _await_kill(self, process: Process) -> None:
        self._kill.get()
        self._failure = self._failure or CLOSED
        process.cancel()

    def _write(self, process: Process) -> None:
        while True:
            queued = self._requests.get()
            if not isinstance(queued, _Queued):
                break
            self._room.acquire()
            if self._failure:
                self._fail(queued)
                break
            if queued.future.set_running_or_notify_cancel():
                self._sent[queued.number] = queued
                process.send(queued.line)
            else:
                self._room.release()
            del queued  # or its result would stay in memory while we wait
        process.end_input()

    def _read(self, process: Process) -> None:
        for line in process.lines():
            try:
                self._answer(json.loads(line))
            except Exception as error:
                self._failure = self._failure or f"cannot read an answer from gojail batch, {line[:100]!r}: {error!r}"
                process.cancel()

    def _answer(self, raw: dict[str, Any]) -> None:
        number = raw["id"]
        raw["id"] = self._sent[number].id
        if line := raw.pop("line", None):  # The caller wrote no lines.
            raw["message"] = raw.get("message", "").removeprefix(f"line {line}: ")
        result = Result.from_json(raw)
        queued = self._sent.pop(number)
        self._room.release()
        queued.future.set_result(result)

    def _fail_the_rest(self) -> None:
        while self._sent:
            self._sent.popitem()[1].future.set_exception(Error(self._failure))
        while not self._requests.empty():
            queued = self._requests.get()
            if isinstance(queued, _Queued):
                self._fail(queued)

    def _fail(self, unsent: _Queued) -> None:
        if unsent.future.set_running_or_notify_cancel():
            unsent.future.set_exception(Error(self._failure))
