from __future__ import annotations

import copy
import itertools
import os
import weakref
from contextlib import suppress
from typing import TYPE_CHECKING, Union

from ._batch import CLOSED
from ._client import Client
from ._command import Command
from ._errors import Error
from ._pending import Lane, Pending
from ._request import Request, request_of
from ._result import Result

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._options import Flags

Path = Union[str, "os.PathLike[str]"]

_TEN_YEARS = "87600h"
_MAX_FORKS = 256


class _Family:
    """A session and its forks, which share a batch."""

    def __init__(self) -> None:
        self.numbers = itertools.count(1)
        self.open: dict[str, weakref.ref[object]] = {}

    def forget_the_collected(self) -> None:
        for name, session in list(self.open.items()):
            if session() is None:
                self.open.pop(name, None)


class Session(Client):
    """One jail that lasts. It runs commands and code as steps, in order, and keeps their files.

    Python steps share an interpreter. A result's `value` is the repr of the step's final expression.
    If the interpreter had to be killed, `session_lost` is set, and the next step starts a new one.
    The file methods, `diff` and `fork` raise JobError if they are refused.
    """

    def __init__(self, **flags: Unpack[Flags]) -> None:
        self._family = _Family()
        # The owner ends a session, not an idle timer; and it has no use for a warm template.
        defaults = {"session_idle": _TEN_YEARS, "max_sessions": _MAX_FORKS}
        super().__init__(Command.of({**defaults, **flags, "jobs": _MAX_FORKS, "cold": True}), ahead=1)
        self._join("session")

    def _batch_owner(self) -> object:
        return self._family

    def _join(self, name: str) -> None:
        self._name, self._lane = name, Lane(ahead=1)
        self._family.forget_the_collected()
        self._family.open[name] = self._batch.submit_after(self, self._closing, self._lane)

    @property
    def _closing(self) -> Request:
        return {"session": self._name, "close": True}

    def _submit(self, request: Request) -> Pending:
        if self._name not in self._family.open:
            raise Error(CLOSED)
        fork = request.pop("fork_as", None)
        names = {"session": fork, "fork": self._name} if fork else {"session": self._name}
        return self._batch.submit({**request, **names}, self._lane)

    def read_file(self, path: Path) -> bytes:
        """Returns a file from a tmpfs or a volume. A relative path is taken from the workdir."""
        return self._ask(_errand(fetch=path)).check().files[0].content

    async def aread_file(self, path: Path) -> bytes:
        return (await self._aask(_errand(fetch=path))).check().files[0].content

    def write_file(self, path: Path, content: str | bytes, *, executable: bool = False) -> None:
        """Writes a file in a writable mount, and the directories on its way."""
        self._ask(_writing(path, content, executable)).check()

    async def awrite_file(self, path: Path, content: str | bytes, *, executable: bool = False) -> None:
        (await self._aask(_writing(path, content, executable))).check()

    def diff(self) -> dict[str, str]:
        """Returns a patch for `git apply` of all changes to each cow volume, by its path in the jail."""
        return self._ask(_errand(diff=True)).check().patches

    async def adiff(self) -> dict[str, str]:
        return (await self._aask(_errand(diff=True))).check().patches

    def fork(self) -> Self:
        """Returns a new session with a copy of this one's files and env. Close both, in any order."""
        fork = self._new_fork()
        try:
            _check_fork(self._ask({"fork_as": fork._name}))
        except BaseException:
            fork._leave(cancel=True)
            raise
        return fork

    async def afork(self) -> Self:
        fork = self._new_fork()
        try:
            _check_fork(await self._aask({"fork_as": fork._name}))
        except BaseException:
            fork._leave(cancel=True)
            raise
        return fork

    def _new_fork(self) -> Self:
        fork = copy.copy(self)
        fork._join(f"fork-{next(self._family.numbers)}")
        return fork

    def close(self, *, cancel: bool = False) -> None:
        """Waits for the submitted steps, or kills them, and returns when the jail and all in it are gone."""
        try:
            closing = self._leave(cancel)
            if closing and not self._batch.in_callback:
                closing.exception()
        except BaseException:
            cancel = True
            self._leave(cancel)
            raise
        finally:
            if not self._family.open:
                self._batch.close(cancel)

    async def aclose(self, *, cancel: bool = False) -> None:
        import asyncio

        try:
            if closing := self._leave(cancel):
                with suppress(Error):
                    await asyncio.wrap_future(closing)
        except BaseException:
            cancel = True
            self._leave(cancel)
            raise
        finally:
            if not self._family.open:
                await self._batch.aclose(cancel)

    def _leave(self, cancel: bool) -> Pending | None:
        """Ends this session alone. The last of a family ends with the batch instead."""
        self._family.open.pop(self._name, None)
        self._family.forget_the_collected()
        if not self._family.open or self._batch.inherited:
            return None
        if cancel:
            self._batch.clear(self._lane)
        with suppress(Error):  # gojail has gone.
            return self._batch.submit(self._closing, self._lane)
        return None


def _check_fork(result: Result) -> None:
    if not result.message.startswith("there is no session"):  # Before its first step, a new one is a copy.
        result.check()


def _errand(**fields: object) -> Request:
    return {**request_of(fields, {}), "unseen": True}


def _writing(path: Path, content: str | bytes, executable: bool) -> Request:
    return _errand(files={path: content}, workdir=".", executable=path if executable else None)
