"""Builds gojail's wheel with the standard library alone.

    python3 python/build_wheel.py --bin bin --out dist

The binary goes in as one of the wheel's scripts, so the `gojail` command starts no Python. This
is also the build backend that pyproject.toml names, which builds a wheel without it.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import re
import struct
import subprocess
import sys
import tempfile
import zipfile
from base64 import urlsafe_b64encode
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE = Path(__file__).resolve().parent / "src"
METADATA = """\
Metadata-Version: 2.4
Name: gojail
Version: {version}
Summary: Run untrusted code in a Linux jail, in milliseconds
Requires-Python: >=3.9
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Provides-Extra: ray
Requires-Dist: ray; extra == "ray"
Provides-Extra: smolagents
Requires-Dist: smolagents; extra == "smolagents"
"""
VERSION = re.compile(r"(\d+(?:\.\d+)*)(?:-?(a|alpha|b|beta|rc|dev)\.?(\d+)?)?(?:\+(\w+(?:[.-]\w+)*))?", re.ASCII)
STAGES = {"a": "a", "alpha": "a", "b": "b", "beta": "b", "rc": "rc", "dev": ".dev"}
MACHINES = {62: "x86_64", 183: "aarch64"}  # by ELF's e_machine
PT_INTERP = 3
# A wheel cannot hold a link, so gojail-mcp and gojail-image are this.
LINK = """\
#!/bin/sh
self=$(command -p readlink -f -- "$0") && exec "${{self%/*}}/gojail" {verb} "$@"
"""


def version_of(given: str = "") -> str:
    """Returns what tools/version says, as PEP 440 spells it."""
    tool = ROOT / "tools/version"  # absent from a copy of this directory alone
    version = subprocess.check_output([tool, given], text=True).strip() if tool.exists() else given or "0.0.0"
    if not (match := VERSION.fullmatch(version)):
        raise ValueError(f"PEP 440 has no spelling for the version {version!r}: write it as 1.2.3 or 1.2.3-rc.1")
    release, stage, number, build = match.groups()
    if stage:
        release += f"{STAGES[stage]}{number or 0}"
    return f"{release}+{build.replace('-', '.')}" if build else release


def machine_of(binary: Path) -> str:
    """Returns the architecture of a static binary. Any other would not run wherever the tags promise."""
    elf = binary.read_bytes()
    try:
        magic, machine, headers, header_size, count = struct.unpack_from("<6s12xH12xQ14xHH", elf)
        kinds = [struct.unpack_from("<I", elf, headers + n * header_size)[0] for n in range(count)]
    except (struct.error, OverflowError):
        magic = b""
    if magic != b"\x7fELF\x02\x01" or machine not in MACHINES or PT_INTERP in kinds:
        raise ValueError(f"{binary} is not a static Linux binary for amd64 or arm64: build it with `make build`")
    return MACHINES[machine]


def licenses() -> dict[str, bytes]:
    """Returns the terms of what the binary links, by path."""
    with tempfile.TemporaryDirectory() as scratch:
        native = {**os.environ, "GOARCH": "", "CGO_ENABLED": "0"}
        subprocess.run(["go", "run", "./tools/dist", "licenses", scratch], cwd=ROOT, env=native, check=True)
        files = sorted(path for path in Path(scratch).rglob("*") if path.is_file())
        return {path.relative_to(scratch).as_posix(): path.read_bytes() for path in files}


def write_wheel(directory: Path, version: str, binary: Path | None) -> Path:
    info, platforms, scripts = f"gojail-{version}.dist-info", ["any"], {}
    terms = {}
    if binary:
        machine, path_of_gojail = machine_of(binary), f"gojail-{version}.data/scripts/gojail"
        platforms = [f"{system}_{machine}" for system in ("manylinux2014", "manylinux_2_17", "musllinux_1_1")]
        scripts = {f"{path_of_gojail}-{verb}": LINK.format(verb=verb).encode() for verb in ("image", "mcp")}
        scripts[path_of_gojail] = binary.read_bytes()
        terms = licenses()
    modules = [*sorted(SOURCE.glob("gojail/**/*.py")), SOURCE / "gojail/py.typed"]
    files = {module.relative_to(SOURCE).as_posix(): module.read_bytes() for module in modules}
    files.update(scripts)
    files.update({f"{info}/licenses/{name}": content for name, content in terms.items()})
    metadata = METADATA.format(version=version) + "".join(f"License-File: {name}\n" for name in terms)
    files[f"{info}/METADATA"] = metadata.encode()
    wheel = f"Wheel-Version: 1.0\nGenerator: gojail\nRoot-Is-Purelib: {'false' if binary else 'true'}\n"
    files[f"{info}/WHEEL"] = (wheel + "".join(f"Tag: py3-none-{platform}\n" for platform in platforms)).encode()
    record = "".join(f"{name},sha256={digest(content)},{len(content)}\n" for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"gojail-{version}-py3-none-{'.'.join(platforms)}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)  # Its fixed date makes the build reproducible.
            entry.external_attr = (0o100755 if name in scripts else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


def digest(content: bytes) -> str:
    return urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    """The hook that pip calls."""
    return write_wheel(Path(wheel_directory), version_of(), None).name


def main() -> None:
    parser = argparse.ArgumentParser(description="Build a wheel that holds the gojail binary.")
    parser.add_argument("--bin", type=Path, default=Path("bin"), help="where `make build` put it (default: bin)")
    parser.add_argument("--out", type=Path, default=Path("dist"), help="where to write it (default: dist)")
    parser.add_argument("--version", default="", help="such as 1.2.3 or v1.2.3-rc1 (default: as for `make build`)")
    args = parser.parse_args()
    binary = args.bin / "gojail"
    if not os.access(binary, os.X_OK):
        parser.error(f"{binary} is missing: run `make build` first")
    try:
        print(write_wheel(args.out, version_of(args.version), binary))
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot build the wheel: {error}")


if __name__ == "__main__":
    main()
