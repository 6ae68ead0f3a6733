import asyncio
import json
import pickle
import re
import socket
import sys
from datetime import timedelta

import pytest

import gojail
from gojail._options import Flags
from support import ROOT, command_lines, eventually, output_of, processes_with, python, unique_seconds


def test_code():
    result = gojail.run("print(6 * 7)")
    assert (result.status, result.exit_code, result.stdout, result.ok) == ("exited", 0, "42\n", True)
    assert result.usage.wall_ms > 0
    assert result.enforced_by.memory
    assert (result.files, result.hints, result.signal, result.session_lost) == ([], [], "", False)


def test_commands_and_languages(tmp_path):
    assert gojail.run(["echo", "a b", tmp_path]).stdout == f"a b {tmp_path}\n"
    assert gojail.run("echo $((6 * 7))", language="bash").stdout == "42\n"
    assert gojail.run(["no-such-program"]).exit_code == 127


def test_code_runs_in_the_callers_python():
    assert gojail.run("import sys; print(sys.prefix)").stdout == f"{sys.prefix}\n"


def test_flags(tmp_path):
    volumes = []
    for name in "a", "b":
        (tmp_path / name).write_text(name)
        volumes.append(f"{tmp_path / name}:/{name}")
    audit = tmp_path / "audit.jsonl"
    result = gojail.run(["cat", "/a", "/b"], volume=volumes, audit=audit, labels={"k": "v"}, memory=512 << 20)
    assert result.stdout == "ab"
    assert json.loads(audit.read_text().splitlines()[0])["labels"] == {"k": "v"}


def test_every_typed_flag_exists(binary):
    usage = output_of(binary, "batch", "--help")
    for name in Flags.__annotations__.keys() - {"binary", "labels"}:
        assert f"--{name.replace('_', '-')}" in re.findall(r"--[\w-]+", usage)


@pytest.mark.parametrize("timeout", [0.05, "50ms", timedelta(milliseconds=50), 1e-5])
def test_timeout(timeout):
    assert gojail.run(["sleep", "100"], timeout=timeout).status == "timeout"


def test_exact_bytes_come_out():
    result = gojail.run(r"printf '\377a'; printf '\376' >&2; cp in/x out/y", language="bash", files={"in/x": b"\xff\0"})
    assert (result.stdout, result.stdout_bytes, result.stderr_bytes) == ("\ufffda", b"\xffa", b"\xfe")
    assert result.file("y") == result.file("/tmp/out/y") == result.files[0].content == b"\xff\0"
    with pytest.raises(KeyError, match="'y'"):
        result.file("z")


@pytest.mark.parametrize("data", [b"", "é\u2028\n".encode(), bytes(range(256)) * 2000], ids=len)
def test_exact_bytes_go_in(data):
    assert gojail.run(["cat"], stdin=data).check().stdout_bytes == data


def test_variables_arrive_whole_and_stay_off_command_lines():
    secret = unique_seconds()
    values = [secret, f" {secret} # x ", f"'{secret}", f"'\"{secret}", f"{secret}\n\t", f"é{secret}" * 5000, ""]
    env = {f"V{n}": value for n, value in enumerate(values)} | {"odd name": secret, "PATH": "/nowhere"}
    with gojail.Session(env=env) as session:
        seen = json.loads(session.run("import json, os; print(json.dumps(dict(os.environ)))").check().stdout)
        assert env.items() <= seen.items()
        assert secret not in repr(command_lines())


def test_check_raises_readable_text():
    with pytest.raises(gojail.JobError, match=r"(?s)ValueError: \\x1b\[2J.*code 1") as raised:
        gojail.run(r"raise ValueError('\x1b[2J')").check()
    assert pickle.loads(pickle.dumps(raised.value)).result == raised.value.result


def test_results_of_other_versions():
    raw = {"status": "new", "novel": 1, "usage": {"novel": 2}, "hints": None, "files": [{"path": "a", "novel": 3}]}
    result = gojail.Result.from_json(raw)
    assert (result.ok, result.hints, result.usage.cpu_ms, result.file("a")) == (False, [], 0, b"")
    assert result.raw["novel"] == 1


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"memry": "1g"}, gojail.Error, "did you mean --memory"),
        ({"memory": "lots"}, gojail.Error, "lots"),
        ({"memry": "1g", "env": {"A": "x" * 100_000}}, gojail.Error, "did you mean --memory"),
        ({"binary": "/nowhere/gojail"}, gojail.Error, "cannot start /nowhere/gojail"),
        ({"binary": "/bin/echo"}, gojail.Error, "cannot read an answer"),
        ({"env": ["A=1"]}, TypeError, "env must be a dict"),
        ({"env": {"A=secret": "1"}}, ValueError, "'A' has"),
    ],
)
def test_bad_options(options, error, words):
    with pytest.raises(error, match=words):
        gojail.run("1", **options)


def test_missing_binary(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(gojail.Error, match="not on PATH"):
        gojail.run("1")


def test_a_default_socket_timeout_is_no_limit():
    socket.setdefaulttimeout(0.001)
    try:
        assert gojail.run(["sh", "-c", "sleep 0.1; wc -c"], stdin="x" * 5_000_000).stdout == "5000000\n"
    finally:
        socket.setdefaulttimeout(None)


def test_cancelling_arun_kills_the_job():
    seconds = unique_seconds()

    async def main():
        assert (await gojail.arun("print(1)")).stdout == "1\n"
        task = asyncio.ensure_future(gojail.arun(["sleep", seconds], timeout=0))
        await asyncio.to_thread(eventually, lambda: processes_with(seconds))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert not processes_with(seconds)


def test_example():
    assert python(ROOT / "examples/python/tour.py").splitlines() == [
        "42",
        "timeout",
        "b'HELLO'",
        "0 1 4 9 16",
        "5050",
        "a b",
    ]


def test_example_of_pass_at_k():
    script, *files = (ROOT / "examples/python" / name for name in ("pass_at_k.py", "tasks.jsonl", "replies.jsonl"))
    assert python(script, *files, "1", "2").splitlines() == ["pass@1: 0.500", "pass@2: 0.833"]


def test_a_secret_and_a_url_rule(monkeypatch):
    monkeypatch.setenv("TOKEN", "canary-8841-value")
    result = gojail.run(
        "import os, urllib.request as u; print(os.environ['TOKEN']); u.urlopen('https://a.test/b')",
        secret="TOKEN=a.test",
        allow_url=["GET,HEAD https://a.test/a/*"],
    )
    assert result.stdout.startswith("gojail")
    assert [(c.allowed, c.method, c.path) for c in result.connections] == [(False, "GET", "/b")]
