"""The end of what the jail's code prints, since gojail keeps only the start. It runs in the jail."""

from __future__ import annotations

from typing import Any, TextIO

_GAP = b"\n[Output over max_output was dropped here.]\n"


class Tail:
    """Sees what Python writes to a stream in one step. Child processes and C code write past it."""

    def __init__(self, stream: TextIO) -> None:
        self.restart(0)
        buffer: Any = stream.buffer
        self._write, buffer.write = buffer.write, self._write_and_note

    def restart(self, size: int) -> None:
        self._size, self._last, self._written = size, bytearray(), 0

    def _write_and_note(self, data: Any) -> int:
        count: int = self._write(data)
        self.note(bytes(data)[:count])
        return count

    def note(self, data: bytes) -> None:
        self._written += len(data)
        self._last += data[-self._size :]
        del self._last[: -self._size]

    def after(self, shown: int) -> str:
        """Returns what follows the first `shown` bytes, or its end. It is no longer, so it fits max_output too."""
        missing = self._written - shown
        if 0 < missing <= min(shown, len(self._last)):
            return self._last[-missing:].decode(errors="ignore")
        room = max(shown - len(_GAP), 1)
        return _GAP.decode() + self._last[-room:].decode(errors="ignore")
