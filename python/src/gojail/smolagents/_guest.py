"""The jail's half of the executor. The host sends it as source, so it needs only the standard library.

The model's code runs in a thread, which lets a step of the session end while that code waits
for a tool. Each step is one of the public functions here, and its value is a message:

    host                        jail
    start(code)      ->
                     <-         {"call": [name, args, kwargs]}
    resume()         ->         the tool's outcome is on stdin
                     <-         {"output": value}, or exit code 1 and a traceback
    stop()           ->         if the host has run out of patience
    tail(stream)     ->         if gojail has cut that stream of the last step
"""

from __future__ import annotations

import ast
import builtins
import json
import linecache
import os
import pickle
import sys
import threading
import time
import traceback
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from ._tail import Tail
from ._values import encode

_MAX_OUTPUT = 100_000  # characters; the model sees less, from both ends
_STOP_GRACE = 0.2  # seconds
_PID = os.getpid()


class Stop(BaseException):
    """Unwinds the model's code."""


class _Message(str):
    __slots__ = ()
    __repr__ = str.__str__


def _message(**fields: Any) -> _Message:
    return _Message(json.dumps(fields, ensure_ascii=False, separators=(",", ":")))


class _Action:
    """One piece of the model's code."""

    count = 0

    def __init__(self, code: str, tools: list[str], tail_size: int) -> None:
        _Action.count += 1
        self.tools, self.tail_size = {name: _variables[name] for name in tools if name in _variables}, tail_size
        self.code, self.name = code, f"<code {_Action.count}>"
        self.events: SimpleQueue[tuple[_Message | BaseException, SimpleQueue[Any] | None]] = SimpleQueue()
        self.callers: set[SimpleQueue[Any]] = set()
        self.served: SimpleQueue[Any] | None = None  # the caller whose tool the host is running
        self.ended = threading.Event()
        self.stopped = False

    def run(self) -> None:
        try:
            self.events.put((_output(self._evaluate()), None))
        except BaseException as error:
            is_clean = isinstance(error, Stop) or (isinstance(error, SystemExit) and not error.code)
            self.events.put((_output(None) if is_clean else error, None))
        finally:
            self.ended.set()

    def _evaluate(self) -> Any:
        linecache.cache[self.name] = len(self.code), None, self.code.splitlines(keepends=True), self.name
        tree = compile(self.code, self.name, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        assert isinstance(tree, ast.Module)
        final: ast.expr = ast.Constant(None, lineno=1, col_offset=0)
        if tree.body and isinstance(last := tree.body[-1], ast.Expr):
            final = last.value
            tree.body.pop()
        try:
            exec(compile(tree, self.name, "exec", dont_inherit=True), _variables)
            value = eval(compile(ast.Expression(final), self.name, "eval", dont_inherit=True), _variables)
        finally:
            replaced = [name for name, tool in self.tools.items() if _variables.get(name) is not tool]
            _variables.update(self.tools)
        if replaced:
            raise NameError(f"{replaced[0]} is a tool, and stays one: give your variable another name")
        return value


class _Runner(threading.Thread):
    """Runs action after action, since objects such as SQLite connections belong to their thread."""

    def __init__(self) -> None:
        super().__init__(name="agent", daemon=True)
        self.actions: SimpleQueue[_Action] = SimpleQueue()
        self.start()

    def run(self) -> None:
        while True:
            with suppress(Stop):
                self.actions.get().run()

    def interrupt(self, error: type[BaseException] | None) -> None:
        """Raises error at the thread's next bytecode; None takes that back."""
        import ctypes

        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), error and ctypes.py_object(error))

    def cpu_time(self) -> float:
        return time.clock_gettime(time.pthread_getcpuclockid(self.ident or 0))


_variables = sys.modules["__main__"].__dict__
_runner = _Runner()
_action: _Action | None = None
_tails = {"stdout": Tail(sys.stdout), "stderr": Tail(sys.stderr)}
_hidden: list[tuple[dict[str, Any], str, Any]] = []


def define(tools: list[str]) -> None:
    """Sets the tools, and the variables that are on stdin."""
    _variables.update({name: _tool(name) for name in tools})
    for name, pickled in json.load(sys.stdin).items():
        _variables[name] = _load(pickled, f"the variable {name}")


def start(code: str, tools: list[str], tail_size: int) -> _Message | None:
    global _action
    stop(quietly=True)
    _action = _Action(code, tools, tail_size)
    _restart_tails(_action)
    _runner.actions.put(_action)
    return _next_event(_action)


def resume() -> _Message | None:
    assert _action
    assert _action.served
    _put_back()
    _restart_tails(_action)
    _action.served.put(json.load(sys.stdin))
    return _next_event(_action)


def stop(quietly: bool = False) -> None:
    """Ends the latest action if it still runs, and prints where it was. If it will not end, the interpreter does."""
    global _runner
    _put_back()
    if not _action or _action.ended.is_set() or _action.stopped:
        return
    if not quietly and (frame := sys._current_frames().get(_runner.ident or 0)):
        stack = [entry for entry in traceback.extract_stack(frame) if entry.filename.startswith("<code ")]
        print("The code was stopped at:\n", *traceback.format_list(stack), sep="", end="", file=sys.stderr, flush=True)
    _action.stopped = True
    _runner.interrupt(Stop)
    for caller in list(_action.callers):
        caller.put({"stop": True})
    if _action.ended.wait(_STOP_GRACE):
        _runner.interrupt(None)
        return
    before = _runner.cpu_time()
    if _action.ended.wait(_STOP_GRACE):
        return
    if _runner.cpu_time() - before > _STOP_GRACE / 100:
        os._exit(1)
    _runner = _Runner()  # The old one is asleep, and Stop awaits it.


def tail(stream: str, shown: int) -> _Message:
    return _Message(_tails[stream].after(shown))


def _restart_tails(action: _Action) -> None:
    for each in _tails.values():
        each.restart(action.tail_size)


def _next_event(action: _Action) -> _Message | None:
    try:
        event, action.served = action.events.get()
    except KeyboardInterrupt:  # The time is up, and the host will call stop.
        return None
    finally:
        _put_away()
    if isinstance(event, _Message):
        return event
    summary = traceback.TracebackException.from_exception(event)
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith("<gojail")]
    text = "".join(summary.format()).rstrip()
    _tails["stderr"].note(f"{text}\n".encode(errors="backslashreplace"))  # The session writes it to the descriptor.
    raise SystemExit(text)


def _put_away() -> None:
    """After each step a session closes pyplot's figures and sets _, while the code may be using them."""
    for space, name in (sys.modules, "matplotlib.pyplot"), (_variables, "_"):
        if name in space:
            _hidden.append((space, name, space.pop(name)))


def _put_back() -> None:
    while _hidden:
        space, name, value = _hidden.pop()
        space[name] = value


def _output(value: Any) -> _Message:
    with suppress(TypeError, RecursionError):
        if len(message := _message(output=encode(value))) <= _MAX_OUTPUT:
            return message
    text, half = str(value), _MAX_OUTPUT // 2
    return _message(output=text if len(text) <= _MAX_OUTPUT else f"{text[:half]}\n...\n{text[-half:]}")


def _tool(name: str) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        message = _message(call=[name, encode(list(args)), encode(kwargs)])
        action, thread = _action, threading.current_thread()
        if os.getpid() != _PID:
            raise RuntimeError(f"{name} cannot be called from a child process: use threads")
        if not action or action.ended.is_set() or (isinstance(thread, _Runner) and thread is not _runner):
            raise Stop
        reply: SimpleQueue[Any] = SimpleQueue()
        action.callers.add(reply)
        try:
            if action.stopped:
                raise Stop
            action.events.put((message, reply))
            outcome = reply.get()
        finally:
            action.callers.discard(reply)
        if "value" in outcome:
            return _load(outcome["value"], f"the result of {name}")
        raise _exception(*outcome["error"]) if "error" in outcome else Stop

    call.__name__ = call.__qualname__ = name
    return call


def _exception(kind: str, text: str) -> Exception:
    try:
        error: Exception = getattr(builtins, kind)(text)
    except (AttributeError, TypeError):
        return RuntimeError(f"{kind}: {text}")
    return error


def _load(pickled: str, what: str) -> Any:
    """Only the jail unpickles, and only what the host wrote."""
    try:
        return pickle.loads(b64decode(pickled))
    except Exception as error:
        raise TypeError(f"{what} cannot be loaded in the jail ({error}): it should be plain data") from None
