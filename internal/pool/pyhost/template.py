"""The warm template: a jailed Python that forks each job into a box which a native init has built.

The fork makes the calls that the supervisor lists for it, so a warm job's walls are written in the
same place as a cold one's. Where a cold job calls execve, this one is Python already, and runs the
program. The template itself never sees a job's code or data, nor its volumes: a job whose volume would
change what has been imported calls execve after all.

Every module imported here makes each fork dearer, hence the private ones.
"""

from __future__ import annotations

import _io
import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import gc
import os
import resource  # noqa: F401 (os.wait4 would import it, but only once a job has ended)
import select
import struct
import sys
from os import _exit, getpid, kill  # A job may replace these in os, as test harnesses do.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, NoReturn

    # These files run before this one, with the same names.
    from depth import forget_frames
    from ending import fflush, flush_streams, run, shut_down
    from launch import HAS_FIRST_PATH, find_program, set_up
    from origins import list_sources, overlaps, path_file_entries, would_import_from

CONTROL, CHANNEL, LINK = 3, 4, 30
NEXT, DROP_BOUNDS, FAILED, EXITED = -1, -6, 1, 6  # These, and the structures, are package pid1's.
HEADER, OP, REPORT = struct.Struct("4I"), struct.Struct("iiIHH6q"), struct.Struct("II5q")
CLONE_NEWPID, PR_SET_DUMPABLE, PR_CAPBSET_DROP, EINVAL = 0x20000000, 4, 24, 22
SYS_CLOSE_RANGE = 436  # On every architecture. Not every Python wraps it.
ANY_CHILD = 0x40000000
FAILURE = 125

# PyDLL keeps the interpreter's lock during a call, which a fork must inherit in a known state.
libc = ctypes.PyDLL(None, use_errno=True)
syscall, prctl, setns, fork, sigprocmask = libc.syscall, libc.prctl, libc.setns, libc.fork, libc.sigprocmask
lseek = libc.lseek
syscall.argtypes, syscall.restype = [ctypes.c_long] * 7, ctypes.c_long
before_fork, after_fork = ctypes.pythonapi.PyOS_BeforeFork, ctypes.pythonapi.PyOS_AfterFork_Child
before_fork.restype = after_fork.restype = None
Strings = ctypes.POINTER(ctypes.c_char_p)


def main(preload: list[str], withheld: list[str], options: list[str], execve: int, load_judge: str) -> NoReturn:
    # OpenSSL and others notice a fork by the pid, and every job's is the one we have now.
    continue_in_child()
    if entry := next((entry for entry in path_file_entries(withheld) if overlaps(entry, withheld)), ""):
        answer(f"cold a .pth file of this Python names {entry}, which is in a volume")
        os._exit(1)
    for name in preload:
        try:
            __import__(name)
        except BaseException as error:
            answer(f"error cannot preload {name}: {type(error).__name__}: {error}")
            os._exit(1)
    flush_streams()
    fflush(None)
    if len(os.listdir("/proc/self/task")) > 1:
        continue_in_child()  # Python's own fork lets libraries stop their threads.
    with open("/proc/self/maps", "rb") as maps:
        if any(line.split()[1] in (b"rw-s", b"rwxs") for line in maps):
            answer("cold a preloaded module made shared memory, which all jobs would share")
            os._exit(1)
    for entry in list(sys.path_importer_cache):
        if (HAS_FIRST_PATH and entry == sys.path[0]) or overlaps(entry, withheld):
            del sys.path_importer_cache[entry]
    sources = b"\0".join(os.fsencode(name) for name in list_sources() if "\n" not in name)
    rehearse(execve)
    settle()
    serve(Job(options, len(options) + (2 if preload else 0), withheld), execve, sources, load_judge)


def settle() -> None:
    gc.collect()
    gc.freeze()  # A job's collections then leave these pages shared.
    if hasattr(libc, "malloc_trim"):  # A fork pays for each page, used or not.
        libc.malloc_trim(0)


def rehearse(execve: int) -> None:
    """Python and the loader write to caches the first few times that they do anything, and a fork pays by the page."""
    reading, writing = os.pipe()
    close_nothing = OP.pack(SYS_CLOSE_RANGE, 0, 0, 0, 0, 2**30, 2**30, 0, 0, 0, 0)
    script = HEADER.pack(3, 8, 0, 0) + 2 * close_nothing + OP.pack(execve, 0, 0, 0, 0b110, 0, 0, 0, 0, 0, 0) + bytes(8)
    for _ in range(16):
        os.write(writing, script)
        enter_box(reading, execve, lambda _: True)
        with open(os.devnull, "r+") as null:
            print(compile("warm = [up for up in (1 + 2,)]", "", "exec"), null.read(), file=null)
        flush_streams()
    os.close(reading)
    os.close(writing)


def answer(line: str) -> None:
    os.write(CHANNEL, line.replace("\n", " ")[:2000].encode(errors="replace") + b"\n")


def continue_in_child() -> None:
    if child := os.fork():
        os.waitpid(child, 0)
        os._exit(1)


def serve(job: Job, execve: int, sources: bytes, load_judge: str) -> NoReturn:
    channel = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, CHANNEL)
    on_child = _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)  # A module may have ignored it.
    blocked = signal_set(_signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGCHLD]))
    children = libc.signalfd(-1, signal_set({_signal.SIGCHLD}), 0)
    watched = select.poll()
    for fd in CHANNEL, children:
        watched.register(fd, select.POLLIN)
    inits: dict[int, int] = {}  # The pipe to each job's, by the job's pid.
    forget_frames(3)  # become, run and run_program
    channel.sendall(b"ready " + sources + b"\n")
    while True:
        ready = dict(watched.poll())
        if children in ready:
            os.read(children, 128)
            reap(inits)
        if CHANNEL not in ready:
            continue
        may_judge, rights, _, _ = channel.recvmsg(1, _socket.CMSG_LEN(12))
        if not rights:
            os._exit(0)
        if may_judge[0] and not hasattr(sys, "_gojail_judge"):
            exec(load_judge, {})
            settle()
        control, namespace, to_init = memoryview(rights[0][2]).cast("i")
        # Not os.fork: what modules have asked to run in a child must wait until it is behind the walls.
        pid = setns(namespace, CLONE_NEWPID) or fork()
        if pid == 0:
            try:
                channel.detach()
                os.dup2(control, CONTROL)
                if on_child:
                    _signal.signal(_signal.SIGCHLD, on_child)
                sigprocmask(_signal.SIG_SETMASK, blocked, None)
                env = enter_box(CONTROL, execve, job.can_run)
            except BaseException:
                os._exit(FAILURE)
            job.become(env)
        os.close(control)
        os.close(namespace)
        if pid > 0:
            inits[pid] = to_init
        else:  # Init takes this for the end of a box that never had a program.
            os.close(to_init)


def signal_set(numbers: set[int]) -> bytes:
    return sum(1 << number - 1 for number in numbers).to_bytes(128, sys.byteorder)


def reap(inits: dict[int, int]) -> None:
    """Takes any child: a job can make more with CLONE_PARENT, and its box cannot end while one is a zombie."""
    while True:
        try:
            pid, status, usage = os.wait4(-1, os.WNOHANG | ANY_CHILD)
        except ChildProcessError:
            return
        if not pid:
            return
        if pid in inits:
            exited = REPORT.pack(EXITED, 0, status, 0, 0, int((usage[0] + usage[1]) * 1e6), usage[2])
            libc.write(inits[pid], exited, len(exited))  # It fails if the box was killed.
            os.close(inits.pop(pid))


def enter_box(control: int, execve: int, stays_warm: Callable[[list[bytes]], bool]) -> list[bytes]:
    """Makes the supervisor's system calls in order, and returns the environment of an execve that it leaves out."""
    while True:
        _memory, ops, data = load(control)  # The name keeps the memory alive.
        for number, want, tolerate, step, pointers, *args in ops:
            if number == NEXT:
                break
            while pointers:
                index = pointers.bit_length() - 1
                args[index] += data
                pointers ^= 1 << index
            if number == execve and stays_warm(strings(args[1])):
                return strings(args[2])
            result = drop_bounds() if number == DROP_BOUNDS else syscall(number, *args)
            if result < 0 and not tolerate >> ctypes.get_errno() & 1:
                fail(step, ctypes.get_errno())
            if result >= 0 and want >= 0 and result != want:
                fail(step, 0)


def drop_bounds() -> int:
    capability = 0
    while prctl(PR_CAPBSET_DROP, capability) == 0:
        capability += 1
    return 0 if capability and ctypes.get_errno() == EINVAL else -1


def load(control: int) -> tuple[ctypes.c_char, Iterator[tuple[Any, ...]], int]:
    count, data_bytes, relocations, _ = HEADER.unpack(receive(control, HEADER.size))
    data_at = count * OP.size
    script = receive(control, data_at + data_bytes + 4 * relocations)
    memory = ctypes.c_char.from_buffer(script)
    data = ctypes.addressof(memory) + data_at
    words = script[data_at : data_at + data_bytes].cast("Q")
    for offset in script[data_at + data_bytes :].cast("I"):
        words[offset // 8] += data
    return memory, OP.iter_unpack(script[:data_at]), data


def receive(control: int, size: int) -> memoryview:
    rest = buffer = memoryview(bytearray(size))
    while rest:
        if not (count := os.readv(control, [rest])):
            os._exit(FAILURE)
        rest = rest[count:]
    return buffer


def strings(address: int) -> list[bytes]:
    array = ctypes.cast(address, Strings)
    found: list[bytes] = []
    while (text := array[len(found)]) is not None:
        found.append(text)
    return found


def fail(step: int, errno: int) -> NoReturn:
    os.write(CONTROL, REPORT.pack(FAILED, step, errno, 0, 0, 0, 0))
    os._exit(FAILURE)


class Job:
    """Made in the template, so that a fork has little to make."""

    def __init__(self, options: list[str], words_at: int, withheld: list[str]) -> None:
        self.options, self.words_at, self.withheld = options, words_at, withheld
        self.unseen = [entry for entry in sys.path if overlaps(entry, withheld)]
        self.modules = frozenset(sys.modules)
        with open("/proc/self/environ", "rb") as variables:  # As they were before Python's start changed any.
            self.variables = frozenset(variables.read().split(b"\0"))
        self.forks: set[bool] = getattr(sys, "_gojail_forks", set())  # See a snippet's sitecustomize.py.
        self.encoding = sys.getfilesystemencoding()

    def can_run(self, args: list[bytes]) -> bool:
        self.words = [word.decode(self.encoding, "surrogateescape") for word in args[self.words_at :]]
        if not (program := find_program(self.words)):
            return False
        self.first_path, self.text = program
        if not self.withheld:
            return True
        first = self.first_path or os.getcwd()
        unseen = [first, *self.unseen] if HAS_FIRST_PATH and overlaps(first, self.withheld) else self.unseen
        return not would_import_from(unseen, self.withheld)

    def become(self, env: list[bytes]) -> NoReturn:
        """Does what execve and the interpreter's start would have, runs the program, and exits."""
        code = FAILURE
        try:
            if syscall(SYS_CLOSE_RANGE, CONTROL, LINK - 1, 0, 0, 0, 0) != 0:  # The supervisor has closed the rest.
                os._exit(FAILURE)
            prctl(PR_SET_DUMPABLE, 1)
            before_fork()  # It takes the locks that after_fork releases.
            after_fork()
            self.forks.clear()
            for pair in env:
                if pair not in self.variables:
                    name, _, value = pair.partition(b"=")
                    os.environb[name] = value
            if os.isatty(1) and isinstance(sys.stdout, _io.TextIOWrapper):
                sys.stdout.reconfigure(line_buffering=not sys.stdout.write_through)
            if lseek(0, 0, os.SEEK_CUR) == 0:
                reopen_stdin()
            reseed()
            set_up(self.options, self.words, self.first_path)
            code = 1
            code = shut_down(run(self.words, self.text), self.modules)
        finally:
            if code < 0:
                _signal.signal(-code, _signal.SIG_DFL)
                kill(getpid(), -code)
            _exit(code)


def reopen_stdin() -> None:
    """The template's remembers that it cannot seek."""
    if (old := sys.__stdin__) and sys.stdin is old:
        new: Any = open(0, encoding=old.encoding, errors=old.errors, newline="\n", closefd=False)  # noqa: SIM115
        new.buffer.raw.name = "<stdin>"
        vars(sys).update(stdin=new, __stdin__=new)


def reseed() -> None:
    """The random module reseeds itself in a fork; these do not."""
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed(memoryview(os.urandom(32)).cast("I").tolist())
    if torch := sys.modules.get("torch"):
        torch.seed()
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)
