"""Requests and replies between the two jails. A side that waits for a reply serves the other's requests."""

from __future__ import annotations

import _operator
import _thread
import os
import sys
from os import _exit, read, write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, NoReturn

    # That file runs before this one, with the same names.
    from wire import HEAD, MAX_BYTES, Reader, Writer, has_changed, items_of, refill, require

INCOMING, OUTGOING = 30, 31  # See sandbox.LinkFD.
ASK, RETURN, RAISE = b"?", b"=", b"!"
# There is no comparison and no arithmetic: an object could answer those without knowing the right value.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "call": lambda target, /, *args, **keywords: target(*args, **keywords),
    "getattr": getattr,
    "setattr": setattr,
    "getitem": _operator.getitem,
    "setitem": _operator.setitem,
    "delitem": _operator.delitem,
    "iter": iter,
    "next": next,
    "len": len,
    "bool": bool,
    "str": str,
    "repr": repr,
    "enter": lambda target: target.__enter__(),
    "exit": lambda target: target.__exit__(None, None, None),
    "instancecheck": lambda kind, target: isinstance(target, kind),
}


class Link:
    """One side of it."""

    def __init__(self) -> None:
        self.lent: list[Any] = []  # What the other side has handles of.
        self.numbers_here: dict[int, int] = {}  # Their places in that, by id.
        self.stand_ins: dict[int, Any] = {}  # For the other side's objects, by their numbers.
        self.numbers_there: dict[int, int] = {}  # The same the other way, by id.
        self.lock, self.received = _thread.RLock(), bytearray()
        self.calls, self.has_raised = 0, False
        self.last_raised: Exception | None = None  # By the other side.

    def lost(self, why: str) -> NoReturn:
        """Ends this process. An exception would not do, since a test may catch it."""
        raise NotImplementedError

    def perform(self, operation: str, target: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return OPERATIONS[operation](target, *args, **keywords)

    def lend(self, value: object) -> int:
        if id(value) not in self.numbers_here:
            self.numbers_here[id(value)] = len(self.lent)
            self.lent.append(value)
        return self.numbers_here[id(value)]

    def stand_in(self, number: int, make: Callable[[], Any]) -> Any:
        if number not in self.stand_ins:
            self.stand_ins[number] = make()
            self.numbers_there[id(self.stand_ins[number])] = number
        return self.stand_ins[number]

    def handle(self, number: int) -> Any:
        return self.stand_in(number, lambda: Handle(self, number))

    def copy(self, number: int, value: Any) -> Any:
        """Is a plain value to every operator, and has the attributes of the other side's object."""

        def make() -> Any:
            copy = COPIES[type(value)](value)
            copy._gojail_place = self, number
            return copy

        return self.stand_in(number, make)

    def send(self, kind: bytes, message: Writer) -> None:
        if len(message.data) > MAX_BYTES:
            message.write(None)  # It refuses that.
        rest = memoryview(HEAD.pack(kind, len(message.data)) + message.data)
        try:
            while rest:
                rest = rest[write(OUTGOING, rest) :]
        except OSError:
            self.lost("ended")

    def receive(self) -> tuple[bytes, bytes]:
        self.fill(HEAD.size)
        kind, size = HEAD.unpack_from(self.received)
        if kind not in (ASK, RETURN, RAISE) or not 0 <= size <= MAX_BYTES:
            self.lost("wrote to the link between the jails")
        self.fill(end := HEAD.size + size)
        data = bytes(self.received[HEAD.size : end])
        del self.received[:end]
        return kind, data

    def fill(self, size: int) -> None:
        while len(self.received) < size:
            self.received += read(INCOMING, min(size + 4096, 1 << 16)) or self.lost("ended")

    def ask(self, operation: str, number: int, /, *args: Any, **keywords: Any) -> Any:
        request = Writer(self)
        for part in operation, number, args, keywords or None:
            request.write(part)
        with self.lock:
            self.calls += operation == "call"
            self.send(ASK, request)
            return self.await_reply(request.containers, operation)

    def await_reply(self, containers: Sequence[Any] = (), operation: str = "") -> Any:
        while (message := self.receive())[0] == ASK:
            self.serve(message[1])
        try:
            reply = Reader(self, message[1], containers)
            value = reply.read()
            require(message[0] == RETURN or isinstance(value, Exception))
            while reply.at < len(reply.data):
                refill(containers[reply.read_a(int, 0)], reply.read_items(0))
        except Exception as error:
            self.lost(f"sent a reply that cannot be read ({type(error).__name__})")
        if message[0] == RETURN:
            return value
        if isinstance(value, (StopIteration, StopAsyncIteration)) and operation != "next":
            value = RuntimeError("the other jail raised StopIteration")  # It would end a loop over map() as if done.
        self.last_raised, self.has_raised = value, True
        raise value

    def serve(self, data: bytes) -> None:
        try:
            request = Reader(self, data)
            operation, target = request.read_a(str, 0), self.lent[request.read_a(int, 0)]
            args, keywords = request.read_a(tuple, 0), request.read() or {}
            require(type(keywords) is dict and (operation == "call" or not keywords))
        except Exception as error:
            self.lost(f"sent a request that cannot be read ({type(error).__name__})")
        before = [items_of(container) for container in request.containers]
        try:
            self.reply(RETURN, self.perform(operation, target, args, keywords), request.containers, before)
        except Exception as error:
            self.reply(RAISE, error, request.containers, before)

    def reply(self, kind: bytes, value: Any, containers: Sequence[Any] = (), before: Sequence[Any] = ()) -> None:
        message = Writer(self, containers)
        message.write(value)
        for place, container in enumerate(containers):
            if has_changed(container, before[place]):
                message.write(place)
                message.write_items(items_of(container), 0)
        self.send(kind, message)


def attribute_of(stand_in: Any, name: str) -> Any:
    # Libraries trust the special ones: numpy takes an address from __array_interface__.
    if name[:2] == "__" and name != "__name__":
        raise AttributeError(name)
    link, number = stand_in._gojail_place
    return link.ask("getattr", number, name)


class Handle:
    """An object in the other jail. It equals only itself."""

    __slots__ = ("__weakref__", "_gojail_place")
    _gojail_place: tuple[Link, int]
    __getattr__ = attribute_of

    def __init__(self, link: Link, number: int) -> None:
        object.__setattr__(self, "_gojail_place", (link, number))

    def __exit__(self, *_: object) -> None:
        """Neither shows an exception to the other side, nor lets that swallow it."""
        self._gojail_place[0].ask("exit", self._gojail_place[1])

    def __reduce_ex__(self, _: object) -> NoReturn:
        raise TypeError("an object in the other jail cannot be copied")


def forward(operation: str) -> Callable[..., Any]:
    def method(self: Handle, /, *args: Any, **keywords: Any) -> Any:
        link, number = self._gojail_place
        return link.ask(operation, number, *args, **keywords)

    return method


for operation in OPERATIONS.keys() - {"getattr", "exit"}:
    setattr(Handle, f"__{operation}__", forward(operation))
COPIES = {
    base: type(base.__name__, (base,), {"__getattr__": attribute_of})
    for base in (int, float, complex, str, bytes, tuple, frozenset)
}


def load(file: str, module: Any) -> tuple[str, Any]:
    """Returns a file's text and its code, with sys as for a script."""
    sys.argv[:] = [file]
    if sys.path[:1] == [""]:
        sys.path[0] = os.path.dirname(file)
    module.__file__, sys.modules[module.__name__] = file, module
    source = os.open(file, os.O_RDONLY)
    text = read(source, os.fstat(source).st_size)
    os.close(source)
    return text.decode(errors="replace"), compile(text, file, "exec", dont_inherit=True)


def show(error: BaseException) -> None:
    """Prints a traceback without our frames."""
    frames, kept = error.__traceback__, []
    while frames:
        kept += [frames] if frames.tb_frame.f_globals is not globals() else []
        frames = frames.tb_next
    for frame in reversed(kept):
        frame.tb_next, frames = frames, frame
    error.__traceback__, sys.stderr = frames, sys.__stderr__
    sys.__excepthook__(type(error), error, frames)


def end(code: int, last_words: str = "") -> NoReturn:
    try:
        if last_words:
            print(last_words, file=sys.__stderr__)
        for stream in sys.stdout, sys.__stdout__, sys.__stderr__:
            if stream:
                stream.flush()
    finally:
        _exit(code)
