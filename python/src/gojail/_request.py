"""A job to a line of the batch protocol."""

from __future__ import annotations

import json
import os
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any, Union

from ._command import mapping, spell
from ._options import LIMITS

Job = Union[str, Sequence[Union[str, "os.PathLike[str]"]], Mapping[str, Any]]
"""Code, a command as a list, or a dict with the fields of a batch request."""

Request = dict[str, Any]


def request_of(job: Job, options: Mapping[str, Any], position: int | None = None) -> Request:
    """Returns a job's request. Its own fields win over the options, and its id over its position."""
    if isinstance(job, str):
        job = {"code": job}
    elif isinstance(job, (list, tuple)):
        job = {"command": job}
    elif not isinstance(job, Mapping):
        raise TypeError(f"a job is code (a str), a command (a list) or a dict, not a {type(job).__name__}")
    request: Request = {"id": position}
    for name, value in [*options.items(), *job.items()]:
        if value is None:
            continue
        if name in LIMITS:
            name, value = "limits", {name: value}
        if name == "files":
            for path, content in mapping(name, value).items():
                _add_file(request, spell(path), content)
        elif name in ("limits", "env", "labels", "files_base64") and isinstance(value, Mapping):
            spelled = {key: spell(each) for key, each in value.items() if each is not None}
            request[name] = {**request.get(name, {}), **spelled}
        elif name == "command" and isinstance(value, (list, tuple)):
            request[name] = [spell(word) if isinstance(word, (bytes, os.PathLike)) else word for word in value]
        elif name in ("fetch", "executable"):
            request[name] = [spell(path) for path in (value if isinstance(value, (list, tuple, set)) else [value])]
        elif name == "workdir" and isinstance(value, os.PathLike):
            request[name] = spell(value)
        elif name == "stdin":
            _set_content(request, name, value)
        elif name == "cases" and isinstance(value, (list, tuple)):
            request[name] = [_case_of(case) if isinstance(case, Mapping) else case for case in value]
        else:
            request[name] = value
    return request


def _add_file(request: Request, path: str, content: str | bytes) -> None:
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    request.setdefault("files_base64", {})[path] = b64encode(data).decode()


def _set_content(fields: Request, name: str, content: str | bytes) -> None:
    fields.pop(name, None)
    fields.pop(f"{name}_base64", None)
    try:
        fields[name] = str(content, "utf-8") if isinstance(content, (bytes, bytearray, memoryview)) else content
    except UnicodeDecodeError as error:
        fields[f"{name}_base64"] = b64encode(error.object).decode()


def _case_of(case: Mapping[str, Any]) -> Request:
    fields = dict(case)
    for name in {"stdin", "expected"} & case.keys():
        _set_content(fields, name, case[name])
    return fields


def without_id(request: Request) -> Request:
    """Leaves the caller's id, which may be any object, only to the audit log."""
    fields = {name: value for name, value in request.items() if name != "id"}
    if type(own := request.get("id")) in (str, int):
        fields.setdefault("audit_id", own if type(own) is int else str(own).encode(errors="replace").decode())
    return fields


def line_of(request: Request, number: int) -> bytes:
    """Encodes a request under our own id, which comes first so that gojail finds it in a line that it refuses."""
    fields = {"id": number, **without_id(request)}
    # As an escape, a lone surrogate would silently become U+FFFD. As bytes, it is refused.
    return json.dumps(fields, ensure_ascii=False).encode(errors="surrogatepass") + b"\n"
