"""The JSON of a result, as objects."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ._errors import Error, printable


@dataclass(frozen=True)
class Usage:
    """What a run consumed."""

    setup_ms: float = 0.0
    wall_ms: float = 0.0
    cpu_ms: float = 0.0
    peak_memory_bytes: int = 0
    cpu_wait_ms: float = 0.0


@dataclass(frozen=True)
class EnforcedBy:
    """The mechanism behind each limit: cgroup2, cgroup1, fallback or none."""

    memory: str = ""
    pids: str = ""
    cpu: str = ""


@dataclass(frozen=True)
class File:
    """A file that the program left in /tmp/out, with its path relative to that; or one that was fetched."""

    path: str = ""
    size: int = 0
    content_base64: str = field(default="", repr=False)

    @property
    def content(self) -> bytes:
        return b64decode(self.content_base64)


@dataclass(frozen=True)
class Change:
    """A discarded write to a cow volume: added, modified or deleted."""

    path: str = ""
    kind: str = ""


@dataclass(frozen=True)
class Connection:
    """An attempt to reach a host through the proxy."""

    host: str = ""
    port: int = 0
    allowed: bool = False
    reason: str = ""
    method: str = ""  # these three are for a host with a secret or a URL rule
    path: str = ""
    secret: str = ""  # the names of those that were sent, with commas between them


@dataclass(frozen=True, repr=False)
class Result:
    """The account of a run. A field that the JSON lacks is empty; `raw` is the JSON itself."""

    id: Any = None
    run_id: str = ""
    status: str = ""
    exit_code: int = 0
    signal: str = ""
    message: str = ""
    hints: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    stdout: str = ""
    stderr: str = ""
    stdout_base64: str = ""
    stderr_base64: str = ""
    stdout_truncated: bool = False
    stderr_truncated: bool = False
    value: str = ""
    session_lost: bool = False
    usage: Usage = Usage()
    enforced_by: EnforcedBy = EnforcedBy()
    files: list[File] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    connections: list[Connection] = field(default_factory=list)
    denied_syscalls: list[str] = field(default_factory=list)
    raw: dict[str, Any] = field(default_factory=dict, compare=False)
    new_changes: list[Change] = field(default_factory=list)
    patches: dict[str, str] = field(default_factory=dict)
    ports: dict[int, int] = field(default_factory=dict)
    starved: bool = False
    verdict: str = ""
    passed: int = 0
    name: str = ""
    cases: list[Result] = field(default_factory=list)
    compile: Result | None = None

    @classmethod
    def from_json(cls, raw: dict[str, Any]) -> Result:
        """Reads a decoded line of `gojail --json` or `gojail batch`."""
        fields = {**_known(cls, raw), "raw": raw}
        for name, kind in ("usage", Usage), ("enforced_by", EnforcedBy):
            fields[name] = kind(**_known(kind, fields.get(name, {})))
        fields["ports"] = {int(port): host for port, host in fields.get("ports", {}).items()}
        lists = {"files": File, "changes": Change, "new_changes": Change, "connections": Connection}
        for name, item_kind in lists.items():
            fields[name] = [item_kind(**_known(item_kind, item)) for item in fields.get(name, ())]
        fields["cases"] = [cls.from_json(case) for case in fields.get("cases", ())]
        fields["compile"] = cls.from_json(fields["compile"]) if "compile" in fields else None
        return cls(**fields)

    @property
    def ok(self) -> bool:
        """Whether the program exited by itself with code 0 and, if it was judged, was accepted."""
        return self.status == "exited" and self.exit_code == 0 and self.verdict in ("", "accepted")

    @property
    def stdout_bytes(self) -> bytes:
        """The exact bytes. In `stdout`, those that are not UTF-8 are replaced."""
        return b64decode(self.stdout_base64) or self.stdout.encode()

    @property
    def stderr_bytes(self) -> bytes:
        return b64decode(self.stderr_base64) or self.stderr.encode()

    def file(self, path: str) -> bytes:
        """Returns the content of a file that the program left in /tmp/out, or that was fetched."""
        for file in self.files:
            if path in (file.path, f"/tmp/out/{file.path}"):
                return file.content
        raise KeyError(
            f"{path} is not among the files from /tmp/out or fetched: {[file.path for file in self.files[:20]]}"
        )

    def explain(self) -> str:
        """Returns the end of stderr, what ended the run, and the hints: text for a person or a model."""
        ending = self.message or f"the program exited with code {self.exit_code}"
        lines = [self.stderr[-4000:].rstrip(), ending, *(f"hint: {hint}" for hint in self.hints)]
        return "\n".join(filter(None, lines))

    def check(self) -> Result:
        """Returns the result if it is ok, and otherwise raises JobError."""
        if not self.ok:
            raise JobError(self)
        return self

    def __repr__(self) -> str:
        shown = [f"status={self.status!r}", f"exit_code={self.exit_code}"]
        for name in "verdict", "stdout", "stderr", "value", "message":
            if text := getattr(self, name):
                shown.append(f"{name}={text[:200]!r}{'...' if len(text) > 200 else ''}")
        return f"Result({', '.join(shown)})"


class JobError(Error):
    """What `Result.check` raises."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return printable(self.result.explain())


def _known(kind: Any, raw: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in raw.items() if value is not None and name in kind.__dataclass_fields__}
