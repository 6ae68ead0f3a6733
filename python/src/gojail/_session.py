from __future__ import annotations

from typing import TYPE_CHECKING

from ._client import Client
from ._command import Command
from ._promise import Promise
from ._request import Request
from ._result import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import Flags

_TEN_YEARS = "87600h"


class Session(Client):
    """Runs steps of Python in order, in one jailed interpreter that keeps its variables and files.

    A result's `value` is the repr of the step's final expression. If the interpreter had to
    be killed, `session_lost` is set, and the next step starts a new one.
    """

    def __init__(self, **flags: Unpack[Flags]) -> None:
        # The owner ends a session, not an idle timer; and it has no use for a warm template.
        super().__init__(Command.of({"session_idle": _TEN_YEARS, **flags, "jobs": 1, "cold": True}), ahead=1)

    def _submit(self, request: Request) -> Promise[Result]:
        return self._batch.submit({**request, "session": "session"})
