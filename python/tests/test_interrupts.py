"""An exception from a signal handler, at any instant, leaves nothing behind and nothing locked."""

import os
import sys
from pathlib import Path

import pytest

from support import missing, output_of

SCRIPT = Path(__file__).with_name("interrupts.py")
CASES = ["run", "run_twice_interrupted", "open_and_close", "pool", "session", "maps", "submitted", "forks"]


@pytest.mark.parametrize("case", [*CASES, "cancelled_tasks", "workspace"])
def test_nothing_is_left(case):
    output_of(sys.executable, "-B", SCRIPT, case)


@pytest.mark.parametrize("case", ["run", "submitted"])
@pytest.mark.parametrize("version", ["3.9", "3.13"])
def test_the_oldest_and_newest_python(version, case):
    """They differ in where handlers run: 3.9 can be interrupted even as it leaves `with lock`."""
    folders = os.environ.get("GOJAIL_TEST_PYTHONS", "").split(os.pathsep)
    found = [path for folder in folders for path in Path(folder).glob(f"python{version}")]
    if not found:
        missing(f"Python {version} in $GOJAIL_TEST_PYTHONS")
    output_of(found[0], "-B", SCRIPT, case)
