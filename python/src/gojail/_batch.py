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
import time
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from ._command import Command
from ._errors import Error
from ._pending import Answered, Clear, Kill, Lane, Pending
from ._process import Process
from ._promise import Promise
from ._request import Request

CLOSED = "the pool or session is closed"


class Batch:
    """It has no process until the first request. In a forked child it refuses requests, and closing waits for none."""

    def __init__(self, command: Command, ahead: int) -> None:
        self._command = command
        self._pid = os.getpid()
        self._numbers = itertools.count()
        self._lane = Lane(ahead)
        self._requests: SimpleQueue[object] = SimpleQueue()  # What the writer does not know ends the input.
        self._kill: SimpleQueue[object] = SimpleQueue()
        self._started: Promise[None] = Promise()
        self._ended: Promise[None] = Promise()
        self._ended.claim()
        self.closed = False
        # Only the three threads change these.
        self._threads: set[int] = set()
        self._blocked: set[Lane] = set()  # those with requests waiting
        self._sent: dict[int, Pending] = {}
        self._failure = ""  # why no more can be sent

    @property
    def inherited(self) -> bool:
        return self._pid != os.getpid()

    def close_with(self, owner: object, cancel: bool) -> None:
        """Ends the batch when its owner is collected. The callback is C, so it cannot be interrupted."""
        self._owner = weakref.ref(owner, self._kill.put if cancel else self._requests.put)

    def submit_after(self, owner: object, request: Request, lane: Lane) -> weakref.ref[object]:
        """Sends a request when its owner is collected, if the reference is still there. The callback is C too."""
        return weakref.ref(owner, partial(self._requests.put, self._pending(request, lane)))

    def _pending(self, request: Request, lane: Lane | None) -> Pending:
        return Pending(request, next(self._numbers), lane, self._requests.put)

    def submit(self, request: Request, lane: Lane | None = None) -> Pending:
        if self.inherited and not self.closed:
            raise Error("this session belongs to the parent process: start a new one after a fork")
        pending = self._pending(request, lane or self._lane)
        try:
            if not self._refusal:
                self._start()
                self._requests.put(pending)
            # The keeper empties the queue after it has set the failure. What comes later is taken back here.
            if self._refusal and pending.cancel():
                raise Error(self._refusal)
        except BaseException:
            pending.abandon()
            raise
        return pending

    def clear(self, lane: Lane) -> None:
        self._requests.put(Clear(lane))

    @property
    def in_callback(self) -> bool:
        return _thread.get_ident() in self._threads and not self.inherited

    def refuse_callback(self) -> None:
        if self.in_callback:
            raise Error(
                "a callback cannot wait for a job of its own pool or session: use submit, or iterate over start"
            )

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
        return not never_started and not self.in_callback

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
        is_open = True
        while not self._failure and (is_open or self._blocked):
            is_open &= self._heed(self._requests.get(), process)
        process.end_input()

    def _heed(self, message: object, process: Process) -> bool:
        """Returns False for the end of the input."""
        if isinstance(message, Pending) and message.lane:
            message.lane.waiting.append(message)
            self._advance(message.lane, process)
        elif isinstance(message, Answered):
            message.lane.room += 1
            self._advance(message.lane, process)
        elif isinstance(message, Kill):
            self._send(self._pending({"cancel": message.pending.number}, None), process)
        elif isinstance(message, Clear):
            while message.lane.waiting:
                self._fail(message.lane.waiting.popleft(), CLOSED)
            self._blocked.discard(message.lane)
            for pending in list(self._sent.values()):
                if pending.lane is message.lane:
                    self._heed(Kill(pending), process)
        else:
            return False
        return True

    def _advance(self, lane: Lane, process: Process) -> None:
        while lane.waiting and lane.room > 0 and not self._failure:
            pending = lane.waiting.popleft()
            if self._send(pending, process):
                lane.room -= pending.takes_room
        (self._blocked.add if lane.waiting else self._blocked.discard)(lane)

    def _send(self, pending: Pending, process: Process) -> bool:
        if is_wanted := pending.set_running_or_notify_cancel():
            self._sent[pending.number] = pending
            line, pending.line = pending.line, b""
            process.send(line)
        return is_wanted

    def _read(self, process: Process) -> None:
        for line in process.lines():
            try:
                self._answer(json.loads(line))
            except Exception as error:
                self._failure = self._failure or f"cannot read an answer from gojail batch, {line[:100]!r}: {error!r}"
                process.cancel()

    def _answer(self, raw: dict[str, Any]) -> None:
        pending = self._sent[raw["id"]]
        if "event" in raw:
            return self._pass_on(raw, pending)
        result = pending.read(raw)
        del self._sent[pending.number]
        if pending.lane and pending.takes_room:
            self._requests.put(Answered(pending.lane))
        if pending.failure:
            return pending.set_exception(pending.failure)
        return pending.set_result(result)

    def _pass_on(self, event: dict[str, Any], pending: Pending) -> None:
        output, feed = pending.hear(event), pending.feed
        if output and feed:
            # All answers come this way, and the loop may be waiting for another.
            while feed.is_full and feed.is_read and len(self._sent) == 1 and not (self._blocked or self._refusal):
                time.sleep(0.005)
            feed.add(output)

    def _fail_the_rest(self) -> None:
        while self._sent:
            self._sent.popitem()[1].set_exception(Error(self._failure))
        for lane in self._blocked:
            while lane.waiting:
                self._fail(lane.waiting.popleft(), self._failure)
        while not self._requests.empty():
            pending = self._requests.get()
            if isinstance(pending, Pending):
                self._fail(pending, self._failure)

    def _fail(self, unsent: Pending, why: str) -> None:
        if unsent.set_running_or_notify_cancel():
            unsent.set_exception(Error(why))
