from __future__ import annotations


class Error(Exception):
    """gojail is missing, refused its flags, has died or was closed. A job that fails is a Result."""


def printable(text: str) -> str:
    """Escapes what a terminal would obey, since tracebacks and logs end up on one."""
    controls = {*range(0x20), *range(0x7F, 0xA0)} - {ord("\t"), ord("\n")}
    return text.replace("\r\n", "\n").translate({code: f"\\x{code:02x}" for code in controls})
