"""A real CodeAgent with a scripted model. No distribution packages smolagents, so CI may skip this."""

import copy
import json
import os
import pickle
import re
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

import gojail
from interrupts import at_every_point
from support import ROOT, eventually, own_batch, processes_with, python, unique_seconds

smolagents = pytest.importorskip("smolagents")

from gojail.smolagents import GojailExecutor  # noqa: E402

InterpreterError = smolagents.local_python_executor.InterpreterError


class Script(smolagents.Model):
    def __init__(self, *steps):
        super().__init__()
        self.steps, self.heard = list(steps), []

    def generate(self, messages, **_):
        everything = "".join(part["text"] for message in messages for part in message.content)
        self.heard.append(everything.rpartition("Calling tools:")[2].partition("}}]")[2])
        return smolagents.ChatMessage(role="assistant", content=f"<code>\n{self.steps.pop(0)}\n</code>")


def agent_of(*steps, tools=(), **options):
    return smolagents.CodeAgent(list(tools), Script(*steps), executor=GojailExecutor(), verbosity_level=-1, **options)


@pytest.fixture
def executor():
    with GojailExecutor() as executor:
        yield executor


def test_state_variables_errors_and_the_final_answer(tmp_path):
    (tmp_path / "secret").write_text("secret")
    steps = "x = n * 2\nprint('six')\nx", f"print('before')\nopen('{tmp_path}/secret')", "final_answer(x * 7)\n1 / 0"
    with agent_of(*steps) as agent:
        assert agent.run("task", additional_args={"n": 3}) == 42
    _, first, second = agent.model.heard
    assert "six\nLast output from code snippet:\n6" in first
    for words in "before", "line 2", "open('", "FileNotFoundError":
        assert words in second
    assert "gojail_agent" not in second


@pytest.mark.filterwarnings("ignore:Function 'note' has decorators")  # said of any indented @tool
def test_tools_run_on_the_host():
    notes = []

    @smolagents.tool
    def note(text: str, times: int = 1) -> int:
        """Keeps a note.

        Args:
            text: The note.
            times: How often.
        """
        if not text:
            raise json.JSONDecodeError("empty", "", 0)
        notes.extend([text] * times)
        return len(notes)

    code = "counts = [note('a'), note('b', times=2)]\ntry: note('')\nexcept ValueError as e: counts.append(str(e))"
    with agent_of(code, "note()", "final_answer(counts)", tools=[note]) as agent:
        assert agent.run("task") == [1, 3, "JSONDecodeError: empty: line 1 column 1 (char 0)"]
    assert notes == ["a", "b", "b"]
    assert "missing 1 required positional argument" in agent.model.heard[2]


def test_a_managed_agent():
    helper = agent_of("final_answer(6 * m)", name="helper", description="Multiplies.")
    code = "final_answer(helper(task='multiply', additional_args={'m': 7}))"
    with helper, agent_of(code, managed_agents=[helper]) as manager:
        assert "42" in manager.run("task")


def test_an_unjailed_managed_agent_draws_a_warning(executor):
    inner = smolagents.CodeAgent([], Script(), name="inner", description="-")
    outer = smolagents.ToolCallingAgent([], Script(), managed_agents=[inner], name="outer", description="-")
    with pytest.warns(UserWarning, match="inner runs a model's code on the host"):
        executor.send_tools({"outer": outer})


def test_an_executor_serves_one_agent_at_a_time(executor):
    executor.send_tools({"again": executor})
    with pytest.raises(InterpreterError, match="of its own"):
        executor("again('1')")


def test_the_final_answer_tool_may_refuse_and_cannot_be_swallowed(executor):
    executor.send_tools({"final_answer": lambda a, b: a / b})
    with pytest.raises(InterpreterError, match="ZeroDivisionError"):
        executor("final_answer(1, 0)")
    output = executor("try: final_answer(1, b=2)\nexcept: final_answer(1, 4)\nfinally: print('tidied')")
    assert (output.output, output.is_final_answer, output.logs) == (0.5, True, "tidied\n")


def test_values_make_the_round_trip(executor):
    value = [None, True, -1.5, float("inf"), 1j, 7**9000, "é\0", b"\xff", (1, [2]), {1: {"dict": 2}}, {3}]
    value += [frozenset({(4,)}), date(2020, 1, 2), datetime(2020, 1, 2, 3), timedelta(-1, 2, 3), Decimal("0.1")]
    executor.send_variables({"value": value})
    back = executor("final_answer(value)").output
    assert back == value
    assert list(map(type, back)) == list(map(type, value))


def test_objects_that_the_jail_has_no_class_for(executor):
    @dataclass
    class Point:
        x: int

    executor.send_variables({"p": Point(1), "text": [smolagents.AgentText("a")], "double": lambda n: 2 * n})
    assert executor("double(p.x), type(text[0]).__name__").output == (2, "str")
    assert executor("class A: __str__ = lambda _: 'an A'\nA()").output == "an A"
    with pytest.raises(InterpreterError, match="a A cannot leave the jail: convert"):
        executor("final_answer(A())")
    with pytest.raises(TypeError, match="the variable lines cannot enter"):
        executor.send_variables({"lines": (line for line in "ab")})
    with pytest.raises(gojail.Error, match="the variable script cannot be loaded"):
        executor.send_variables({"script": Script()})
    assert executor("p.x").output == 1


def test_images_and_files(executor):
    from PIL import Image

    executor.send_variables({"image": smolagents.AgentImage(Image.new("RGB", (800, 600), "red"))})
    image = executor("open('/tmp/out/a', 'w').write('b')\nfinal_answer(image.rotate(90, expand=True))").output
    assert (image.size, image.getpixel((0, 0))) == ((600, 800), (255, 0, 0))
    assert executor.files == {"a": b"b"}


def test_data_frames_and_figures(executor):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("matplotlib")
    executor.send_tools({"load": lambda: pandas.DataFrame({"a": [1, 2]})})
    executor("import matplotlib.pyplot as plt\nplt.plot([0, 1])\nframe = load()\nplt.plot(frame.a)")
    assert executor("final_answer([len(plt.gca().lines), frame.a.sum(), frame.a.values])").output == [2, 3, [1, 2]]


@pytest.mark.parametrize(
    "forged",
    [
        "{'pickle': 'gAR9Lg=='}",
        "{'image': ['RGB', 100000, 100000, 'AAAA']}",
        "{'set': [{'int': hex(n * (2**61 - 1))} for n in range(1000)]}",
        "{'bytes': 1}",
    ],
)
def test_forged_values_are_refused(executor, forged):
    executor(f"import sys; guest = sys.modules['gojail_agent._guest']; real = guest.encode; forged = {forged}")
    with pytest.raises(InterpreterError, match="cannot be read"):
        executor("guest.encode = lambda value: forged if value == 'this' else real(value)\n'this'")
    assert executor("1").output == 1


def test_only_the_given_tools_can_be_called(executor):
    with pytest.raises(InterpreterError, match="no such tool"):
        executor("import sys; sys.modules['gojail_agent._guest']._tool('cleanup')()")
    executor.send_tools({"withdrawn": lambda: 1})
    executor.send_tools({})
    with pytest.raises(InterpreterError, match="no such tool"):
        executor("withdrawn()")


def test_a_call_leaves_the_codes_variables_alone(executor):
    executor.send_tools({"same": lambda n: n})
    assert executor("total = 0\nfor _ in range(4): total += same(1) * _\ntotal").output == 6


def test_threads(executor):
    executor.send_tools({"square": lambda n: n * n})
    executor("import sqlite3; db = sqlite3.connect(':memory:')")
    assert executor("db.execute('select 1').fetchone()").output == (1,)
    code = (
        "from concurrent.futures import ThreadPoolExecutor as P\nwith P(4) as p: r = list(p.map(square, range(20)))\nr"
    )
    assert executor(code).output == [n * n for n in range(20)]


@pytest.mark.parametrize("code", ["while True: pass", "import time; time.sleep(100)", "while True: tick()"])
def test_a_timeout_keeps_the_state(code):
    with GojailExecutor(timeout=0.5, max_tool_calls=10**9) as executor:
        executor.send_tools({"tick": lambda: None})
        with pytest.raises(InterpreterError, match=r"(?s)line 2.*passed its 0.5s limit$"):
            executor(f"x = 1\n{code}")
        assert executor("tick() or x").output == 1


def test_a_tools_time_is_not_the_codes():
    with GojailExecutor(timeout=1) as executor:
        executor.send_tools({"wait": lambda: gojail.run(["sleep", "1.2"]).status})
        assert executor("wait()").output == "exited"


def test_limits_on_calls_and_sizes():
    with GojailExecutor(max_tool_calls=3, max_output="1m") as executor:
        calls = []
        executor.send_tools({"tick": lambda: calls.append(1)})
        with pytest.raises(InterpreterError, match="more than 3 tool calls"):
            executor("while True: tick()")
        assert len(calls) == 3
        assert executor("tick(); tick(); tick(); final_answer(1)").is_final_answer
        with pytest.raises(InterpreterError, match="over the limit of 1m"):
            executor("final_answer('x' * 2_000_000)")
        logs = executor(r"print('\x1b' + 'x' * 100_000)").logs
        assert logs.startswith(r"\x1bx")
        assert logs.endswith("x\n")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import os; os._exit(0)", "exited"),
        ("x = b'x' * (300 << 20)", "out of memory"),
        ("while True:\n try:\n  while True: str(1)\n except BaseException: pass", "timeout"),
    ],
)
def test_a_lost_interpreter_comes_back_with_its_tools_and_variables(code, words):
    with GojailExecutor(timeout=3, memory="64m") as executor:
        executor.send_variables({"n": 2})
        executor.send_tools({"square": lambda n: n * n})
        with pytest.raises(InterpreterError, match=f"(?s){words}.*restarted"):
            executor(code)
        assert executor("square(n)").output == 4


def test_errors_carry_gojails_hints(executor):
    with pytest.raises(InterpreterError, match="hint: only /tmp is writable"):
        executor("open('/usr/x', 'w')")
    with pytest.raises(InterpreterError, match="SyntaxError"):
        executor("1 +")


def test_cleanup_and_a_dead_gojail():
    name = unique_seconds()
    with GojailExecutor(name=name) as executor:
        executor.send_variables({"n": 2})
        os.kill(own_batch(name), signal.SIGKILL)
        with pytest.raises(gojail.Error, match="signal 9"):
            executor("n")
        assert executor("n").output == 2
    eventually(lambda: not processes_with(f"--name={name}"))


@pytest.mark.parametrize(
    ("max_output", "code"),
    [
        ("16m", "print('a' * 49_999)"),
        ("16m", "print('a' * 40_000 + 'b' * 40_000)"),
        ("16m", "for n in range(9):\n    print(str(n) * 20_000)\n    tick()"),
        ("30k", "print('a' * 20_000 + 'b' * 20_000)"),
        ("200k", "for n in range(50_000): print(n, 'é')"),
        ("200k", "print('a' + '😀' * 200_000 + 'z')\ntick()\nprint('end')"),
        ("200k", "print('a' * 300_000 + 'z')\nfinal_answer(1)"),
        ("200k", "print('a' * 300_000 + 'z')\n1 / 0"),
    ],
)
def test_logs_are_those_of_smolagents_own_executor(max_output, code):
    def logs(executor):
        executor.send_tools({"tick": lambda: None, "final_answer": smolagents.FinalAnswerTool()})
        with suppress(InterpreterError):
            executor(code)
        return str(executor.state["_print_outputs"])

    with GojailExecutor(max_output=max_output) as executor:
        assert logs(executor).splitlines() == logs(smolagents.LocalPythonExecutor([])).splitlines()


def test_both_ends_survive_a_small_max_output():
    with GojailExecutor(max_output="2k", timeout=1) as executor:
        gap = r"\n\[Output over max_output was dropped here.\]\n"
        assert re.fullmatch(f"ax+{gap}x+z\n", executor("print('a' + 'x' * 9000 + 'z')").logs)
        flood = "import os; os.system('seq 9000'); print('z')"
        assert re.fullmatch(f"(?s)1\n.*{gap}z\n", executor(flood).logs)
        with pytest.raises(InterpreterError, match="ZeroDivisionError"):
            executor("import sys; print('x' * 9000, file=sys.stderr); 1 / 0")
        with pytest.raises(InterpreterError, match="timeout"):
            executor("print('x' * 9000 + 'z')\nwhile True: pass")
        assert executor.state["_print_outputs"].endswith("xz\n")
        with pytest.raises(InterpreterError, match="restarted"):
            executor("print('x' * 9000, flush=True); os._exit(0)")
        assert executor.state["_print_outputs"].endswith("lost with the interpreter.]\n")


def test_long_values_and_errors_keep_both_ends(executor):
    assert re.fullmatch(r"(?s)ax.*xz", executor("'a' + 'x' * 500_000 + 'z'").output)
    with pytest.raises(InterpreterError, match=r"(?s)KeyError: 'ax.*truncated.*xz'"):
        executor("raise KeyError('a' + 'x' * 500_000 + 'z')")


def test_the_agents_limit_on_logs_holds():
    with agent_of(max_print_outputs_length=10) as agent:
        assert re.fullmatch(r"a{5}\n.*10 characters.*\nz{4}\n", agent.python_executor("print('a' * 9 + 'z' * 9)").logs)


def test_an_assignment_cannot_erase_a_tool(executor):
    with pytest.raises(InterpreterError, match="final_answer is a tool"):
        executor("final_answer = 3")
    assert executor("final_answer(4)").is_final_answer


def test_an_interrupt_leaves_the_executor_usable(executor):
    for _ in at_every_point(lambda: executor("1")):
        assert executor("2").output == 2


def savable(executor, **options):
    """Its model is never called: smolagents saves only its own kinds."""
    model = smolagents.InferenceClientModel("none", token="none")
    return smolagents.CodeAgent([], model, executor=executor, verbosity_level=-1, **options)


def name_of_jail(agent):
    assert isinstance(agent.python_executor, GojailExecutor)
    return agent.python_executor("open('/name').read()").output


@pytest.fixture
def jail_named(tmp_path):
    def make(name, **options):
        (tmp_path / name).write_text(name)
        return GojailExecutor(volume={f"{tmp_path / name}:/name"}, **options)

    return make


@pytest.fixture(params=["folder", "dict"])
def reload(request, tmp_path):
    def through_a_folder(agent, **options):
        agent.save(tmp_path / "saved")
        return type(agent).from_folder(tmp_path / "saved", **options)

    def through_a_dict(agent, **options):
        return type(agent).from_dict(json.loads(json.dumps(agent.to_dict())), **options)

    return through_a_folder if request.param == "folder" else through_a_dict


def test_a_saved_agent_comes_back_in_its_jail(reload, jail_named, tmp_path):
    executor = jail_named("own", timeout=0.5, cpu_time=timedelta(seconds=9), audit=tmp_path / "log", labels={"a": 1})
    with savable(executor) as agent, reload(agent) as loaded:
        assert name_of_jail(loaded) == "own"
        with pytest.raises(InterpreterError, match=r"0\.5s limit"):
            loaded.python_executor("while True: pass")


@pytest.mark.parametrize("manager_is_jailed", [True, False])
def test_a_managed_agent_comes_back_in_its_own_jail(reload, jail_named, manager_is_jailed):
    helper = savable(jail_named("helper"), name="helper", description="-")
    manager = savable(jail_named("manager") if manager_is_jailed else None, managed_agents=[helper])
    with helper, manager, reload(manager) as loaded, loaded.managed_agents["helper"] as loaded_helper:
        assert name_of_jail(loaded_helper) == "helper"
        assert isinstance(loaded.python_executor, GojailExecutor) == manager_is_jailed


def test_secrets_are_not_saved(reload, jail_named):
    with savable(jail_named("own", env={"KEY": "hunter2"})) as agent:
        assert "hunter2" not in repr(agent.to_dict())
        with pytest.raises(gojail.Error, match=r"without its env.*executor=GojailExecutor"):
            reload(agent)
        with reload(agent, executor=jail_named("given")) as loaded:
            assert name_of_jail(loaded) == "given"


@pytest.mark.parametrize(
    "load",
    [
        "CodeAgent.from_folder('.')",
        "CodeAgent.from_folder('managed_agents/helper')",
        "CodeAgent.from_dict(json.load(open('dict.json')))",
        "import app",
    ],
)
def test_without_gojail_a_saved_agent_does_not_load(tmp_path, load):
    with savable(GojailExecutor(), name="helper", description="-") as helper:
        manager = savable(None, managed_agents=[helper])
        manager.save(tmp_path)
        (tmp_path / "dict.json").write_text(json.dumps(manager.to_dict()))
    script = f"import json; from smolagents import CodeAgent; {load}"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "import gojail.smolagents before loading" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda executor: pickle.loads(pickle.dumps(executor))])
def test_a_copy_has_a_jail_of_its_own(jail_named, duplicate):
    with jail_named("own") as executor, duplicate(executor) as other:
        executor("x = 1")
        assert other("open('/name').read(), 'x' in globals()").output == ("own", False)


def test_example():
    assert python(ROOT / "examples/python/code_agent.py").splitlines()[-1] == "The answer: 19.5"
