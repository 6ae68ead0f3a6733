"""The keyword arguments, for type checkers and editors. gojail itself judges their values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import TypedDict

from ._output import Output


class Limits(TypedDict, total=False):
    """Sizes are bytes or text such as "256m"; times are seconds, a timedelta or text such as "500ms"."""

    timeout: float | timedelta | str | None
    cpu_time: float | timedelta | str | None
    memory: int | str | None
    max_output: int | str | None
    pids_limit: int | None
    cpus: float | None
    compile_timeout: float | timedelta | str | None
    compile_memory: int | str | None


class Case(TypedDict, total=False):
    stdin: str | bytes
    expected: str | bytes
    name: str


class _Shared(Limits, total=False):
    env: Mapping[str, str] | None
    labels: Mapping[str, str] | None
    workdir: str | None


class JobOptions(_Shared, total=False):
    """What one job may set."""

    language: str | None
    stdin: str | bytes | None
    files: Mapping[str, str | bytes] | None
    executable: str | Sequence[str] | None
    fetch: str | Sequence[str] | None
    diff: bool
    background: bool
    block: str | None
    cases: Sequence[Case] | None
    compare: str | None
    checker: Mapping[str, str] | None
    stop_on_failure: bool
    tests: str | None
    on_output: Callable[[Output], object] | None


class Flags(_Shared, total=False):
    """The flags of `gojail batch`, with _ for -. A list repeats its flag."""

    binary: str | PathLike[str] | None
    python: str | PathLike[str] | None
    preload: str | Sequence[str] | None
    tool: str | Sequence[str] | None
    preset: str | None
    ulimit: str | None
    cold: bool
    volume: str | Sequence[str] | None
    tmpfs: str | Sequence[str] | None
    env_file: str | PathLike[str] | Sequence[str] | None
    output: str | PathLike[str] | None
    user: str | int | None
    allow_host: str | Sequence[str] | None
    allow_url: str | Sequence[str] | None
    secret: str | Sequence[str] | None
    add_host: str | Sequence[str] | None
    publish: int | str | Sequence[int | str] | None
    allow_ech: bool
    upstream_proxy: str | None
    allow_syscall: str | Sequence[str] | None
    seccomp: str | PathLike[str] | None
    trace_denied: bool
    audit: str | PathLike[str] | None
    policy: str | PathLike[str] | None
    name: str | None
    rootfs: str | PathLike[str] | None
    image: str | None
    isolation: str | None
    kernel: str | PathLike[str] | None
    accel: str | None
    cgroup_parent: str | None
    require_cgroups: bool
    config: str | PathLike[str] | None
    max_sessions: int | None
    session_idle: float | timedelta | str | None


class RunOptions(JobOptions, Flags, total=False):
    """Both, for a call that starts its own jail."""


LIMITS = frozenset(Limits.__annotations__)
ONLY_FOR_JOBS = frozenset(JobOptions.__annotations__) - frozenset(Flags.__annotations__)


def split(options: Mapping[str, object]) -> tuple[JobOptions, Flags]:
    """Divides RunOptions. Limits go to the flags, where they can be raised as well as lowered."""
    job = {name: value for name, value in options.items() if name in ONLY_FOR_JOBS}
    flags = {name: value for name, value in options.items() if name not in ONLY_FOR_JOBS}
    return job, flags  # type: ignore[return-value]
