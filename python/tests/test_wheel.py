import os
import platform
import re
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from build_wheel import version_of

from support import ROOT, output_of, python

BUILDER = ROOT / "python/build_wheel.py"
JOB = "import gojail; print(gojail.run('print(6 * 7)').stdout, end='')"


@pytest.fixture(scope="module")
def wheel(binary, tmp_path_factory):
    out = tmp_path_factory.mktemp("dist")
    return Path(python(BUILDER, "--bin", binary.parent, "--out", out, "--version", "v1.2.3-rc1").strip())


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    path = tmp_path_factory.mktemp("venv")
    python("-m", "venv", path, env=clean_environment())
    return path


def clean_environment(path="/nowhere"):
    return {"PATH": str(path), "XDG_STATE_HOME": os.environ["XDG_STATE_HOME"]}


def install(venv, *args):
    output_of(venv / "bin/pip", "install", "--no-index", "--no-cache-dir", *args, env=clean_environment())


def test_the_name_has_the_version_and_the_platform(wheel):
    assert wheel.name.startswith(f"gojail-1.2.3rc1-py3-none-manylinux2014_{platform.machine()}.")


@pytest.mark.parametrize(
    ("given", "spelt"),
    [
        ("v1.2.3", "1.2.3"),
        ("1.2.3rc1", "1.2.3rc1"),
        ("1.2.3-beta.2", "1.2.3b2"),
        ("1.2.3-alpha", "1.2.3a0"),
        ("1.2.3-dev.4+a-b", "1.2.3.dev4+a.b"),
        ("0.0.0+d827bf6a.dirty", "0.0.0+d827bf6a.dirty"),
    ],
)
def test_a_version_is_spelt_as_pep_440_has_it(given, spelt):
    assert version_of(given) == spelt


def test_a_version_without_such_a_spelling_is_refused():
    with pytest.raises(ValueError, match="no spelling"):
        version_of("1.2.3-nightly.1")


def test_it_has_the_licence_of_each_module_in_the_binary(wheel, binary):
    info = "gojail-1.2.3rc1.dist-info"
    with zipfile.ZipFile(wheel) as archive:
        names = message_from_bytes(archive.read(f"{info}/METADATA")).get_all("License-File")
        terms = {name: archive.read(f"{info}/licenses/{name}") for name in names}
    modules = {module.decode() for module in re.findall(rb"\ndep\t(\S+)\tv", binary.read_bytes())}
    assert modules
    assert {"go", *modules} <= {os.path.dirname(name) for name, content in terms.items() if content}


def test_it_runs_a_job_in_a_clean_venv(wheel, venv):
    install(venv, wheel)
    outside = {"cwd": venv, "env": clean_environment()}
    assert output_of(venv / "bin/python", "-c", JOB, **outside) == "42\n"
    assert output_of(venv / "bin/gojail", "--", "/bin/echo", "hello", **outside) == "hello\n"
    for verb in "image", "mcp":
        assert f"gojail {verb} " in output_of(venv / f"bin/gojail-{verb}", "--help", **outside)
    assert list(venv.glob("lib/*/site-packages/gojail/py.typed"))


def test_it_runs_a_job_from_a_target_directory(wheel, venv, tmp_path):
    install(venv, "--target", tmp_path, wheel)
    assert python("-c", JOB, cwd=tmp_path, env=clean_environment()) == "42\n"


def test_the_package_alone_uses_the_binary_on_path(binary, venv, tmp_path):
    install(venv, "--target", tmp_path, ROOT / "python")
    assert python("-c", JOB, cwd=tmp_path, env=clean_environment(binary.parent)) == "42\n"


@pytest.mark.parametrize("content", [b"#!/bin/sh\n", Path("/bin/sh").read_bytes()], ids=["script", "dynamic"])
def test_only_static_binaries_are_packed(content, tmp_path):
    (tmp_path / "gojail").write_bytes(content)
    (tmp_path / "gojail").chmod(0o755)
    done = subprocess.run([sys.executable, BUILDER, "--bin", tmp_path, "--out", tmp_path], capture_output=True)
    assert b"not a static Linux binary" in done.stderr
    assert not list(tmp_path.glob("*.whl"))
