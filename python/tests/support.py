import os
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 60  # seconds; only a failing test waits so long


def missing(what):
    """Skips on a laptop, and fails in CI, where every prerequisite is installed."""
    import pytest  # interrupts.py uses this file under Pythons that lack it.

    if os.environ.get("CI"):
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def command_lines():
    lines = {}
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            lines[int(path.parent.name)] = path.read_bytes().decode(errors="replace").split("\0")
    return lines


def processes_with(word):
    return [pid for pid, words in command_lines().items() if word in words]


def children_of(parent):
    children = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(path.read_text().rpartition(")")[2].split()[1]) == parent:
                children.append(int(path.parent.name))
    return children


def own_batch(name):
    """Returns the pid of the batch that this process started with that name."""
    (pid,) = set(processes_with(f"--name={name}")) & set(children_of(os.getpid()))
    return pid


def unique_seconds():
    """An argument for sleep that marks its process, and outlasts PATIENCE."""
    return f"100.{random.SystemRandom().randrange(10**12)}"


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=5 * PATIENCE, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(*args, **options):
    return output_of(sys.executable, *args, **options)
