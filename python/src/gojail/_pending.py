"""A request on its way, and the order in which requests are sent."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from ._output import Feed, Output
from ._promise import Promise
from ._request import Request, line_of
from ._result import Result


class Lane:
    """Requests that are sent in order. At most `ahead` are unanswered, and the rest can still be cancelled."""

    def __init__(self, ahead: int) -> None:
        self.room = ahead  # The writer has this and the next.
        self.waiting: deque[Pending] = deque()
        self.unseen_losses: dict[str, list[str]] = {}  # warnings by session. The keeper has this.


class Pending(Promise[Result]):
    """A request, and its result."""

    def __init__(self, request: Request, number: int, lane: Lane | None, post: Callable[[object], None]) -> None:
        super().__init__()
        fields = dict(request)
        self.on_output: Callable[[Output], object] | None = fields.pop("on_output", None)
        self.feed: Feed | None = fields.pop("feed", None)
        self.is_unseen: bool = fields.pop("unseen", False)  # The caller will not get the Result.
        if self.on_output or self.feed:
            fields.update(stream=True, announce=bool(self.feed))
        self.id: Any = fields.get("id")
        self.session = fields.get("session")
        self.line, self.number, self.lane, self._post = line_of(fields, number), number, lane, post
        self.takes_room = lane is not None and not fields.get("background")
        self.failure: Exception | None = None  # of on_output

    def kill(self) -> None:
        """Cancels it, even if gojail has it already."""
        if not self.cancel() and not self.done():
            self._post(Kill(self))

    def abandon(self) -> None:
        if not self.done():
            self.is_unseen = True
            self.kill()

    def hear(self, event: dict[str, Any]) -> Output | None:
        """Takes an event, and returns it if it is output."""
        if event["event"] == "started" and self.feed:
            self.feed.start({int(port): host for port, host in event.get("ports", {}).items()})
        if event["event"] not in ("stdout", "stderr"):
            return None
        output = Output(event["event"], event["data"], event.get("data_base64", ""))
        if self.on_output and not self.failure:
            try:
                self.on_output(output)
            except Exception as error:
                self.failure = error
                self.abandon()
        return output

    def read(self, raw: dict[str, Any]) -> Result:
        raw["id"] = self.id
        if line := raw.pop("line", None):  # The caller wrote no lines.
            raw["message"] = raw.get("message", "").removeprefix(f"line {line}: ")
        if self.lane and self.session is not None:
            self._carry_loss(raw, self.lane.unseen_losses)
        return Result.from_json(raw)

    def _carry_loss(self, raw: dict[str, Any], losses: dict[str, list[str]]) -> None:
        """Has the next result tell of a loss that nobody will read in this one."""
        if earlier := losses.pop(str(self.session), None):
            raw.update(session_lost=True, warnings=[*earlier, *raw.get("warnings", ())])
        if self.is_unseen and raw.get("session_lost"):
            losses[str(self.session)] = raw.get("warnings") or ["the interpreter ended in a step that was cancelled"]


class Kill(NamedTuple):
    pending: Pending


class Clear(NamedTuple):
    """Kills all that a lane has."""

    lane: Lane


class Answered(NamedTuple):
    """Gives a lane its room back."""

    lane: Lane
