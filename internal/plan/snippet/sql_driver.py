"""Run the SQL file named by the first argument, printing rows as the sqlite3 shell does."""

from __future__ import annotations

import re
import sqlite3
import sys
from collections.abc import Iterator

TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))
      | '[^']*'? | "[^"]*"? | `[^`]*`? | \[[^\]]*\]?
      | [^-/;'"`\[\s][^-/;'"`\[]* | \S""",
    re.DOTALL | re.VERBOSE,
)


def statements(script: str) -> Iterator[tuple[int, str]]:
    """Yield the offset and text of each statement."""
    start = None
    for token in TOKEN.finditer(script):
        if start is None and not token["comment"]:
            start = token.start()
        # The semicolons in a trigger's body do not end it.
        if token[0] == ";" and sqlite3.complete_statement(script[start : token.end()]):
            yield start or 0, script[start : token.end()]
            start = None
    if start is not None:
        yield start, script[start:]


def render(database: sqlite3.Connection, value: bytes | float | None) -> bytes:
    if isinstance(value, float):  # SQLite spells these its own way: 1.0e+20, Inf
        value = database.execute("SELECT CAST(? AS TEXT)", (value,)).fetchone()[0]
    if value is None:
        return b""
    return value if isinstance(value, bytes) else b"%d" % value


def main(path: str) -> None:
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        script = file.read()

    def fail(offset: int, reason: object) -> None:
        sys.stdout.flush()
        line = script.count("\n", 0, offset) + 1
        sys.exit(f"{path}: line {line}: {reason}")

    if not_text := re.search("[\0\udc80-\udcff]", script):
        fail(not_text.start(), "SQL must be UTF-8 text without NUL bytes")
    database = sqlite3.connect(":memory:", isolation_level=None)
    database.text_factory = bytes
    for offset, statement in statements(script):
        try:
            for row in database.execute(statement):
                sys.stdout.buffer.write(b"|".join([render(database, value) for value in row]) + b"\n")
        except (sqlite3.Error, sqlite3.Warning) as error:
            fail(offset, error)
        sys.stdout.flush()  # a later statement may run into the time limit


main(sys.argv[1])
