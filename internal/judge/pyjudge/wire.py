"""The format of values between the two jails. It can name no code but the types in the tables here.

Each value is a tag and a 64-bit number, and then its bytes or its parts. An object that is not plain data
stays where it is, and crosses as its number in the link's table.
"""

from __future__ import annotations

import sys
from _operator import is_
from _struct import Struct, pack, unpack_from

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from link import Link

MAX_BYTES, MAX_DEPTH = 64 << 20, 200
HEAD = Struct("<cq")
CONSTANTS = None, False, True
FROZEN = int, float, complex, str, bytes, tuple, frozenset
# A receiver may change these, so each crosses once in a message, and has a place in it.
CONTAINERS = "list", "dict", "set", "bytearray", "collections.deque"
CONTAINERS += "collections.Counter", "collections.OrderedDict", "collections.defaultdict"  # type: ignore[assignment]
# These are made again from what __reduce__ gives.
REBUILT = "complex", "range", "slice", "decimal.Decimal", "fractions.Fraction", "datetime.timedelta"
REBUILT += "datetime.date", "datetime.time", "datetime.datetime", "datetime.timezone"  # type: ignore[assignment]
TYPES = frozenset(("bool", *(kind.__name__ for kind in FROZEN), *CONTAINERS, *REBUILT))
# No test runner gives a meaning to these modules' exceptions, as unittest does to its SkipTest.
ERROR_MODULES = "builtins", "decimal", "json.decoder", "queue", "re", "statistics"


def name_of(kind: type) -> str:
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def type_named(name: str) -> Any:
    module, _, own = name.rpartition(".")
    module = module or "builtins"
    require(name in TYPES or module in ERROR_MODULES)
    __import__(module)
    kind = vars(sys.modules[module])[own]
    require(name in TYPES or is_error_class(kind))
    return kind


def is_known(kind: type) -> bool:
    return name_of(kind) in TYPES or (is_error_class(kind) and kind.__module__ in ERROR_MODULES)


def is_error_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Exception)


def require(condition: object) -> None:
    if not condition:
        raise ValueError("the message is malformed")


def items_of(container: Any) -> Sequence[Any]:
    if isinstance(container, dict):
        return [*container, *container.values()]
    return [bytes(container)] if isinstance(container, bytearray) else list(container)


def has_changed(container: Any, before: Sequence[Any]) -> bool:
    now = items_of(container)
    if isinstance(container, bytearray):
        return now != before
    return len(now) != len(before) or not all(map(is_, now, before))


def refill(container: Any, items: list[Any]) -> None:
    container.clear()
    if isinstance(container, dict):
        half = len(items) // 2
        for key, value in zip(items[:half], items[half:]):
            container[key] = value
    elif isinstance(container, bytearray):
        container += items[0]
    else:
        (container.update if isinstance(container, set) else container.extend)(items)


class Writer:
    """One message. In a reply, `containers` begins with those of the request."""

    def __init__(self, link: Link, containers: Sequence[Any] = ()) -> None:
        self.link, self.containers = link, list(containers)
        self.places = {id(container): place for place, container in enumerate(containers)}
        self.data = bytearray()

    def write(self, value: Any, depth: int = 0) -> None:
        kind = type(value)
        if depth > MAX_DEPTH or len(self.data) > MAX_BYTES:
            raise ValueError(f"a value that is over {MAX_BYTES >> 20} MiB, or {MAX_DEPTH} deep, cannot leave its jail")
        if kind is int and -(2**63) <= value < 2**63:
            self.data += HEAD.pack(b"i", value)
        elif kind is str:
            self.write_bytes(b"s", value.encode("utf-8", "surrogatepass"))
        elif kind is bool or value is None:
            self.data += HEAD.pack(b"c", CONSTANTS.index(value))
        elif kind is tuple or kind is frozenset:
            self.data += HEAD.pack(b"t", kind is frozenset)
            self.write_items(value, depth)
        elif kind is float:
            self.data += b"f" + pack("<d", value)
        elif kind is bytes:
            self.write_bytes(b"b", value)
        elif kind is int:
            self.write_bytes(b"I", value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True))
        elif id(value) in self.places:
            self.data += HEAD.pack(b"p", self.places[id(value)])
        elif id(value) in self.link.numbers_there:
            self.data += HEAD.pack(b"y", self.link.numbers_there[id(value)])
        else:
            self.write_other(value, name_of(kind), depth)

    def write_bytes(self, tag: bytes, content: bytes) -> None:
        self.data += HEAD.pack(tag, len(content)) + content

    def write_items(self, items: Any, depth: int) -> None:
        kinds = set(map(type, items)) if len(items) > 8 else None
        if kinds == {float} or (kinds == {int} and min(items) >= -(2**63) and max(items) < 2**63):
            code = "d" if kinds == {float} else "q"
            self.data += HEAD.pack(code.encode(), len(items)) + pack(f"<{len(items)}{code}", *items)
            return
        self.data += HEAD.pack(b"*", len(items))
        for item in items:
            self.write(item, depth + 1)

    def write_other(self, value: Any, name: str, depth: int) -> None:
        def write_parts(tag: bytes, number: int, *parts: object) -> None:
            self.data += HEAD.pack(tag, number)
            for part in parts:
                self.write(part, depth + 1)

        if name in CONTAINERS:
            self.places[id(value)] = len(self.containers)
            self.containers.append(value)
            setting = getattr(value, "maxlen", getattr(value, "default_factory", None))
            write_parts(b"C", CONTAINERS.index(name), setting)
            self.write_items(items_of(value), depth)
        elif name in REBUILT:
            args = (value.real, value.imag) if name == "complex" else value.__reduce__()[1]
            write_parts(b"R", REBUILT.index(name), args)
        elif name.startswith("numpy.") and isinstance(value, sys.modules["numpy"].generic):
            self.write(value.item(), depth + 1)
        elif isinstance(value, Exception):
            public = {key: each for key, each in vars(value).items() if key[:1] != "_"}
            write_parts(b"E", 0, type(value), value.args, public)
        elif isinstance(value, type) and is_known(value):
            write_parts(b"N", 0, name_of(value))
        elif is_error_class(value):
            write_parts(b"X", self.link.lend(value), value.__name__, tuple(filter(is_error_class, value.__bases__)))
        elif isinstance(value, FROZEN):  # Such as a named tuple.
            base: Any = next(base for base in FROZEN if isinstance(value, base))
            write_parts(b"S", self.link.lend(value), str.__str__(value) if base is str else base(value))
        else:
            write_parts(b"h", self.link.lend(value))


class Reader:
    """One hostile message. Whatever it raises means that the message is malformed."""

    def __init__(self, link: Link, data: bytes, containers: Sequence[Any] = ()) -> None:
        self.link, self.data, self.at, self.containers = link, data, 0, list(containers)

    def head(self) -> tuple[bytes, int]:
        self.at += HEAD.size
        return HEAD.unpack_from(self.data, self.at - HEAD.size)

    def take(self, size: int) -> bytes:
        require(0 <= size <= len(self.data) - self.at)
        self.at += size
        return self.data[self.at - size : self.at]

    def read(self, depth: int = 0) -> Any:
        tag, number = self.head()
        if tag == b"i":
            return number
        if tag == b"f":
            return unpack_from("<d", self.data, self.at - 8)[0]
        require(number >= 0 and depth <= MAX_DEPTH)
        if tag == b"s":
            return self.take(number).decode("utf-8", "surrogatepass")
        if tag == b"c":
            return CONSTANTS[number]
        if tag == b"t":
            return (tuple, frozenset)[number](self.read_items(depth))
        if tag == b"b":
            return self.take(number)
        if tag == b"I":
            return int.from_bytes(self.take(number), "little", signed=True)
        if tag == b"p":
            return self.containers[number]
        if tag == b"y":
            return self.link.lent[number]
        if tag == b"h":
            return self.link.handle(number)
        return self.read_other(tag, number, depth + 1)

    def read_items(self, depth: int) -> list[Any]:
        tag, count = self.head()
        require(tag in b"dq*" and 0 <= count <= len(self.data) // 8)
        if tag != b"*":
            return list(unpack_from(f"<{count}{tag.decode()}", self.take(8 * count)))
        items = []
        for _ in range(count):
            items.append(self.read(depth + 1))
        return items

    def read_a(self, kind: type, depth: int) -> Any:
        value = self.read(depth)
        require(type(value) is kind)
        return value

    def read_other(self, tag: bytes, number: int, depth: int) -> Any:
        if tag == b"C":
            container: Any = type_named(CONTAINERS[number])() if number else []
            place = len(self.containers)
            self.containers.append(container)
            if (setting := self.read(depth)) is not None and CONTAINERS[number] == "collections.deque":
                container = self.containers[place] = container.__class__(maxlen=setting)
            elif setting is not None:
                container.default_factory = setting
            refill(container, self.read_items(depth - 1))
            return container
        if tag == b"R":
            return type_named(REBUILT[number])(*self.read_a(tuple, depth))
        if tag == b"N":
            return type_named(self.read_a(str, depth))
        if tag == b"E":
            return self.read_error(depth)
        if tag == b"X":
            name, bases = self.read_a(str, depth), self.read_a(tuple, depth)
            require(bases and all(map(is_error_class, bases)))
            return self.link.stand_in(number, lambda: type(name, bases, {"__module__": "solution"}))
        require(tag == b"S")
        value = self.read(depth)
        require(type(value) in FROZEN)
        return self.link.copy(number, value)

    def read_error(self, depth: int) -> Exception:
        kind, args, public = self.read(depth), self.read_a(tuple, depth), self.read_a(dict, depth)
        require(is_error_class(kind) and all(type(key) is str and key[:1] != "_" for key in public))
        try:
            error: Exception = kind(*args)
        except TypeError:
            error = kind.__new__(kind, *args)
        vars(error).update(public)
        return error
