"""The host's half of the executor; _guest.py draws the exchange. Whatever the jail says may be forged."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
import json
import threading
import time
import warnings
from collections.abc import Callable, Mapping
from importlib import resources
from typing import TYPE_CHECKING, Any

from smolagents.default_tools import FinalAnswerTool, PythonInterpreterTool
from smolagents.local_python_executor import CodeOutput, InterpreterError, LocalPythonExecutor, PythonExecutor
from smolagents.utils import MAX_LENGTH_TRUNCATE_CONTENT, truncate_content

from .._errors import Error, printable
from .._result import JobError, Result
from .._session import Session
from ._parcel import pack
from ._values import decode

if TYPE_CHECKING:
    from typing_extensions import Self

_MAX_LOGS = 50_000  # characters, as in smolagents' own executor
_TAIL_BYTES = 2  # for each character of a limit: half are from the end, and one takes up to four
_MAX_FILE_BYTES = 256 << 20
_SETUP_SECONDS = 60  # for our own steps, which may import pandas to load a variable
_LOST_TAIL = "\n[Output over max_output was lost with the interpreter.]\n"
_GUEST = "__import__('sys').modules['gojail_agent._guest']"
_INSTALL = """\
def install():
    import json, sys, types
    for name, source in json.load(sys.stdin).items():
        module = sys.modules[name] = types.ModuleType(name)
        module.__package__ = 'gojail_agent'
        exec(compile(source, f'<{name}>', 'exec'), module.__dict__)
install()
del install
"""


class GojailExecutor(PythonExecutor):  # type: ignore[misc, unused-ignore]
    """Runs an agent's code in one jailed interpreter, and its tools and managed agents on the host.

    `timeout` bounds the seconds that a piece of code runs, without the time that its tools
    take, and `max_tool_calls` how many it makes. Other keyword arguments are those of `Session`.
    """

    def __init__(self, *, timeout: float = 30, max_tool_calls: int = 1000, **flags: Any) -> None:
        if isinstance(timeout, str) or timeout < 0:
            raise ValueError(f"timeout is a number of seconds, or 0 for none, not {timeout!r}")
        self._timeout, self._max_tool_calls = timeout, max_tool_calls
        self._options = {"timeout": timeout, "max_tool_calls": max_tool_calls, **flags}
        self._flags: Any = {"max_output": "16m", **flags, "timeout": timeout and max(timeout, _SETUP_SECONDS)}
        self._tools: dict[str, Callable[..., Any]] = {"final_answer": FinalAnswerTool()}
        self._functions: dict[str, Callable[..., Any]] = {}  # given as variables, and called as tools are
        self._variables: dict[str, str] = {}  # packed, to be sent again to a new interpreter
        self._busy = threading.Lock()
        self._session: Session | None = Session(**self._flags)
        self._installed = False
        self.state = {"_print_outputs": ""}  # CodeAgent reads the logs here when the code fails.
        self.max_print_outputs_length = _MAX_LOGS  # The agent's own replaces it.
        self.files: dict[str, bytes] = {}
        """What the latest code wrote in /tmp/out."""

    def send_tools(self, tools: Mapping[str, Any]) -> None:
        """Replaces the tools: one that is left out can no longer be called."""
        _warn_of_unjailed_code(tools)
        with self._turn():
            self._tools = {"final_answer": FinalAnswerTool(), **self._functions, **tools}
            self._define(list(tools), {})

    def send_variables(self, variables: Mapping[str, Any]) -> None:
        functions = {name: value for name, value in variables.items() if inspect.isroutine(value)}
        packed = {name: pack(variables[name], f"the variable {name}") for name in variables if name not in functions}
        with self._turn():
            self._functions.update(functions)
            self._tools.update(functions)
            self._define(list(functions), packed)
            self._variables.update(packed)

    def __call__(self, code_action: str) -> CodeOutput:
        with self._turn():
            self.state["_print_outputs"], self.files = "", {}
            self._define([], {})
            answers: list[Any] = []
            try:
                output = self._converse(code_action, answers)
            except InterpreterError:
                if not answers:
                    raise
            logs = self.state["_print_outputs"]
            return CodeOutput(output=answers[0] if answers else output, logs=logs, is_final_answer=bool(answers))

    def cleanup(self) -> None:
        """Ends the jail. Further use starts a new one."""
        session, self._session, self._installed = self._session, None, False
        if session:
            session.close(cancel=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the same options and a jail of its own."""
        state = {"max_print_outputs_length": self.max_print_outputs_length}
        return functools.partial(type(self), **self._options), (), state

    def _turn(self) -> threading.Lock:
        """Returns the bare lock: a context manager written in Python could be interrupted while it holds it."""
        if self._busy.locked():
            raise Error("this executor is running other code: give each agent a GojailExecutor of its own")
        return self._busy

    def _define(self, tools: list[str], variables: Mapping[str, str]) -> None:
        """Sends what is new; or, to a new interpreter, everything."""
        if self._installed:
            try:
                return self._send(tools, variables)
            except JobError as error:
                if not error.result.session_lost:  # If it died while idle, the next one will do.
                    raise
        sources = {"gojail_agent": ""}
        for name in "_values", "_tail", "_guest":
            sources[f"gojail_agent.{name}"] = (resources.files(__package__) / f"{name}.py").read_text("utf-8")
        self._step(_INSTALL, sources).check()
        self._send(list(self._tools), {**self._variables, **variables})
        self._installed = True
        return None

    def _send(self, tools: list[str], variables: Mapping[str, str]) -> None:
        if tools:
            self._step(f"{_GUEST}.define({tools!r})", {}).check()
        for name, packed in variables.items():  # one to a step, so that the limit on size is each one's own
            self._step(f"{_GUEST}.define([])", {name: packed}).check()

    def _step(self, code: str, stdin: object = None, timeout: float | None = None) -> Result:
        self._session = self._session or Session(**self._flags)
        try:
            result = self._session.run(code, stdin=json.dumps(stdin), timeout=timeout)
            if result.session_lost:
                self._installed = False
        except BaseException:  # gojail has died, or Ctrl-C must end the code.
            self.cleanup()
            raise
        return result

    def _converse(self, code: str, answers: list[Any]) -> Any:
        """Runs the code, serves its calls, and returns its last value."""
        tools = [name for name in self._tools if name not in self._functions]
        tail_size = _TAIL_BYTES * max(self.max_print_outputs_length, MAX_LENGTH_TRUNCATE_CONTENT) + 4
        step, outcome, spent = f"{_GUEST}.start({code!r}, {tools!r}, {tail_size})", None, 0.0
        for calls in itertools.count():
            begun = time.monotonic()
            result = self._step(step, outcome, max(self._timeout - spent, 0.001) if self._timeout else None)
            spent += time.monotonic() - begun
            result = self._with_tails(result)
            self._record(result)
            if result.status == "timeout":
                break
            if not result.ok or result.session_lost:
                raise self._failure(_explain(result), stop=result.status != "exited")
            call, output = self._read(result)
            if call is None:
                return output
            if self._timeout and spent >= self._timeout:
                break
            if calls >= self._max_tool_calls + (call[0] == "final_answer"):
                raise self._failure(f"the code made more than {self._max_tool_calls} tool calls")
            step, outcome = f"{_GUEST}.resume()", {"stop": True} if answers else self._serve(*call, answers)
        raise self._failure(f"timeout: the code passed its {self._timeout:g}s limit")

    def _with_tails(self, result: Result) -> Result:
        """Adds the end of each stream that gojail has cut at max_output."""
        streams: dict[str, Any] = {}
        for name in "stdout", "stderr":
            if getattr(result, f"{name}_truncated"):
                shown = len(getattr(result, f"{name}_bytes"))
                tail = self._step(f"{_GUEST}.tail({name!r}, {shown})").value if self._installed else _LOST_TAIL
                streams[name] = getattr(result, name) + tail
        return dataclasses.replace(result, **streams)

    def _record(self, result: Result) -> None:
        logs = self.state["_print_outputs"] + printable(result.stdout + (result.stderr if result.ok else ""))
        self.state["_print_outputs"] = truncate_content(logs, self.max_print_outputs_length)
        self.files.update({file.path: file.content for file in result.files})
        while sum(map(len, self.files.values())) > _MAX_FILE_BYTES:  # Each step could bring a tmpfs of them.
            del self.files[next(iter(self.files))]

    def _read(self, result: Result) -> tuple[tuple[str, list[Any], dict[str, Any]] | None, Any]:
        try:
            message = json.loads(result.value)
            if "output" in message:
                return None, decode(message["output"])
            name, args, kwargs = message["call"]
            if name not in self._tools:
                raise ValueError("there is no such tool")
            return (name, list(decode(args)), dict(decode(kwargs))), None
        except Exception as error:
            was_cut = any("--max-output" in warning for warning in result.warnings)
            why = f"it is over the limit of {self._flags['max_output']} (max_output)" if was_cut else repr(error)[:200]
            raise self._failure(f"a value from the jail cannot be read: {why}") from None

    def _serve(self, name: str, args: list[Any], kwargs: dict[str, Any], answers: list[Any]) -> dict[str, Any]:
        try:
            value = self._tools[name](*args, **kwargs)
            if name != "final_answer":
                return {"value": pack(value, f"the result of {name}")}
        except Exception as error:
            kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
            return {"error": [kind.__name__, str(error) if kind is type(error) else f"{type(error).__name__}: {error}"]}
        answers.append(value)
        return {"stop": True}

    def _failure(self, text: str, stop: bool = True) -> Exception:
        """Stops the code if it may still be running, and returns the error for the model to read."""
        if stop and self._installed:
            stopped = self._step(f"{_GUEST}.stop()")
            text = f"{stopped.stderr[-2000:]}{text}"
        if not self._installed:
            text += (
                "\nThe interpreter was restarted: define your variables again. The tools and given variables remain."
            )
        error: Exception = InterpreterError(printable(text))
        return error


def _explain(result: Result) -> str:
    """Result.explain keeps only the end of stderr, where a long message would push out its exception's name."""
    ending = dataclasses.replace(result, stderr="").explain()
    return f"{truncate_content(result.stderr.rstrip())}\n{ending}".lstrip()


def _warn_of_unjailed_code(tools: Mapping[str, Any]) -> None:
    for name, tool in tools.items():
        executor = getattr(tool, "python_executor", None)
        if isinstance(tool, PythonInterpreterTool) or isinstance(executor, LocalPythonExecutor):
            warnings.warn(
                f"{name} runs a model's code on the host, outside the jail: make it a CodeAgent with a GojailExecutor",
                stacklevel=2,
            )
        if hasattr(tool, "managed_agents"):
            _warn_of_unjailed_code({**tool.tools, **tool.managed_agents})
