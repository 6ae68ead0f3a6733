"""The solution's side. The solution can change all of this, and gains nothing by it."""

from __future__ import annotations

import builtins
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from link import RETURN, Link, end, load, show


class SolutionLink(Link):
    raised: Exception | None = None

    def lost(self, why: str) -> NoReturn:
        end(0)

    def perform(self, operation: str, target: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if operation == "show" and self.raised:
            show(self.raised)
        if operation == "show":
            return None
        try:
            return super().perform(operation, target, args, keywords)
        except Exception as error:
            self.raised = error
            raise


def run_solution(file: str) -> None:
    """Imports it, so that a block for __main__ does not run."""
    link, module = SolutionLink(), type(sys)("solution")
    vars(module)["__builtins__"] = builtins
    link.lend(module)
    try:
        exec(load(file, module)[1], vars(module))
        link.reply(RETURN, None)
        while True:
            link.serve(link.receive()[1])
    except Exception as error:
        show(error)
        end(1)
