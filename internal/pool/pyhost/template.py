"""The warm template: a jailed Python that forks each job into a box which a native init has built.

The fork makes the calls that the supervisor lists for it, so a warm job's walls are written in the
same place as a cold one's. Where a cold job calls execve, this one is Python already, and runs the
file. The template itself never sees a job's code or data, nor its volumes: a job whose volume would
change what has been imported calls execve after all.

Every module imported here makes each fork dearer, hence the private ones.
"""

from __future__ import annotations

import _io
import _signal  # type: ignore[import-not-found]
import _socket
import atexit
import builtins
import ctypes
import gc
import os
import resource  # noqa: F401 (os.wait4 would import it, but only once a job has ended)
import select
import site
import struct
import sys
from os import _exit, getpid, kill  # A job may replace these in os, as test harnesses do.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, NoReturn

CONTROL, CHANNEL = 3, 4
NEXT, FAILED, EXITED = -1, 1, 6  # These, and the structures, are package pid1's.
HEADER, OP, REPORT = struct.Struct("4I"), struct.Struct("iiIHH6q"), struct.Struct("II5q")
CLONE_NEWPID, PR_SET_DUMPABLE = 0x20000000, 4
SYS_CLOSE_RANGE = 436  # On every architecture. Not every Python wraps it.
ANY_CHILD = 0x40000000
FAILURE = 125

# PyDLL keeps the interpreter's lock during a call, which a fork must inherit in a known state.
libc = ctypes.PyDLL(None, use_errno=True)
syscall, prctl, setns, fork, fflush = libc.syscall, libc.prctl, libc.setns, libc.fork, libc.fflush
syscall.argtypes, syscall.restype = [ctypes.c_long] * 7, ctypes.c_long
prctl.argtypes = [ctypes.c_int, ctypes.c_long]
fflush.argtypes = [ctypes.c_void_p]
before_fork, after_fork = ctypes.pythonapi.PyOS_BeforeFork, ctypes.pythonapi.PyOS_AfterFork_Child
before_fork.restype = after_fork.restype = None
Strings = ctypes.POINTER(ctypes.c_char_p)
ALL_SIGNALS = _signal.valid_signals()


def main(preload: list[str], withheld: list[str], execve: int) -> NoReturn:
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
        if entry == sys.path[0] or overlaps(entry, withheld):
            del sys.path_importer_cache[entry]
    compile("warm = [up for up in ()]", "", "exec")
    gc.collect()
    gc.freeze()  # A job's collections then leave these pages shared.
    serve(withheld, execve)


def overlaps(path: str, withheld: list[str]) -> bool:
    return any(f"{path}/".startswith(f"{place}/") or place.startswith(f"{path}/") for place in withheld)


def path_file_entries(withheld: list[str]) -> Iterator[str]:
    """Python has left these out of sys.path if it found nothing there."""
    for packages in site.getsitepackages() if withheld else ():
        for name in os.listdir(packages) if os.path.isdir(packages) else ():
            if name.endswith(".pth") and os.access(f"{packages}/{name}", os.R_OK):
                with open(f"{packages}/{name}", encoding="utf-8", errors="surrogateescape") as lines:
                    yield from (os.path.normpath(os.path.join(packages, line.rstrip())) for line in lines)


def would_import_from(entries: list[str], withheld: list[str]) -> bool:
    """Runs in the job. Tells whether a new interpreter could have found there a module that this one has."""
    finder = sys.modules["_frozen_importlib_external"].PathFinder
    for entry in entries:
        try:
            names = os.listdir(entry)
        except FileNotFoundError:
            continue
        except OSError:  # An archive, or a directory that cannot be listed.
            return True
        for name in names:
            module = name.partition(".")[0]
            known = module in sys.modules or module in ("sitecustomize", "usercustomize")
            if known and module != "__main__" and overlaps(f"{entry}/{name}", withheld):
                spec = finder.find_spec(module, [entry])
                # A bare directory, such as site/ or types/, matters only to a namespace package.
                if spec and (spec.origin or is_namespace(module)):
                    return True
    return False


def is_namespace(name: str) -> bool:
    module = sys.modules.get(name)
    return hasattr(module, "__path__") and not getattr(module, "__file__", None)


def answer(line: str) -> None:
    os.write(CHANNEL, line.replace("\n", " ")[:2000].encode(errors="replace") + b"\n")


def continue_in_child() -> None:
    if child := os.fork():
        os.waitpid(child, 0)
        os._exit(1)


def serve(withheld: list[str], execve: int) -> NoReturn:
    channel = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, CHANNEL)
    modules = frozenset(sys.modules)
    unseen = [entry for entry in sys.path if overlaps(entry, withheld)]
    on_child = _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)  # A module may have ignored it.
    blocked = _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGCHLD])
    children = libc.signalfd(-1, (1 << _signal.SIGCHLD - 1).to_bytes(128, sys.byteorder), 0)
    watched = select.poll()
    for fd in CHANNEL, children:
        watched.register(fd, select.POLLIN)
    inits: dict[int, int] = {}  # The pipe to each job's, by the job's pid.
    answer("ready")
    while True:
        ready = dict(watched.poll())
        if children in ready:
            os.read(children, 128)
            reap(inits)
        if CHANNEL not in ready:
            continue
        if not (rights := channel.recvmsg(1, _socket.CMSG_LEN(12))[1]):
            os._exit(0)
        control, namespace, to_init = memoryview(rights[0][2]).cast("i")
        # Not os.fork: what modules have asked to run in a child must wait until it is behind the walls.
        pid = setns(namespace, CLONE_NEWPID) or fork()
        if pid == 0:
            try:
                channel.detach()
                os.dup2(control, CONTROL)
                _signal.signal(_signal.SIGCHLD, on_child or _signal.SIG_DFL)
                _signal.pthread_sigmask(_signal.SIG_SETMASK, blocked)
                args, env = enter_box(execve, lambda: not (unseen and would_import_from(unseen, withheld)))
            except BaseException:
                os._exit(FAILURE)
            become_job(args[-1], env, modules)
        os.close(control)
        os.close(namespace)
        if pid > 0:
            inits[pid] = to_init
        else:  # Init takes this for the end of a box that never had a program.
            os.close(to_init)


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


def enter_box(execve: int, stays_warm: Callable[[], bool]) -> tuple[list[bytes], list[bytes]]:
    """Makes the supervisor's system calls in order, and returns the arguments and environment of the execve."""
    while True:
        _memory, ops, data = load()  # The name keeps the memory alive.
        for number, want, tolerate, step, pointers, *args in ops:
            if number == NEXT:
                break
            while pointers:
                index = pointers.bit_length() - 1
                args[index] += data
                pointers ^= 1 << index
            if number == execve and stays_warm():
                return strings(args[1]), strings(args[2])
            result = syscall(number, *args)
            if result < 0 and not tolerate >> ctypes.get_errno() & 1:
                fail(step, ctypes.get_errno())
            if result >= 0 and want >= 0 and result != want:
                fail(step, 0)


def load() -> tuple[ctypes.c_char, list[tuple[Any, ...]], int]:
    count, data_bytes, relocations, _ = HEADER.unpack(receive(HEADER.size))
    data_at = count * OP.size
    script = receive(data_at + data_bytes + 4 * relocations)
    memory = ctypes.c_char.from_buffer(script)
    data = ctypes.addressof(memory) + data_at
    words = script[data_at : data_at + data_bytes].cast("Q")
    for offset in script[data_at + data_bytes :].cast("I"):
        words[offset // 8] += data
    return memory, list(OP.iter_unpack(script[:data_at])), data


def receive(size: int) -> memoryview:
    rest = buffer = memoryview(bytearray(size))
    while rest:
        if not (count := os.readv(CONTROL, [rest])):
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


def become_job(file: bytes, env: list[bytes], modules: frozenset[str]) -> NoReturn:
    """Does what execve and the interpreter's start would have, runs the file, and exits."""
    code = FAILURE
    try:
        if syscall(SYS_CLOSE_RANGE, CONTROL, 2**31 - 1, 0, 0, 0, 0) != 0:
            os._exit(FAILURE)
        prctl(PR_SET_DUMPABLE, 1)
        before_fork()  # It takes the locks that after_fork releases.
        after_fork()
        for name, _, value in (pair.partition(b"=") for pair in env):
            if os.environb.get(name) != value:
                os.environb[name] = value
        reseed()
        code = 1
        code = shut_down(run(os.fsdecode(file)), modules)
    finally:
        if code < 0:
            _signal.signal(-code, _signal.SIG_DFL)
            kill(getpid(), -code)
        _exit(code)


def reseed() -> None:
    """The random module reseeds itself in a fork; these do not."""
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed(memoryview(os.urandom(32)).cast("I").tolist())
    if torch := sys.modules.get("torch"):
        torch.seed()
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)


def run(file: str) -> int:
    """Returns the exit code, or minus the signal to die of."""
    template, module = sys.modules["__main__"], type(sys)("__main__")
    module.__dict__.update(
        {name: value for name, value in vars(template).items() if name.startswith("__")},
        __file__=file,
        __builtins__=builtins,
    )
    sys.modules["__main__"], sys.argv[0], module.__dict__["__loader__"].path = module, file, file
    try:
        with open(file, "rb", buffering=0) as source:
            text = source.read()
        exec(compile(text, file, "exec", dont_inherit=True), module.__dict__)
    except BaseException as error:
        uncaught = error
    else:
        return 0
    return report(uncaught)


def report(error: BaseException) -> int:
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            code = error.code or 0
            return code & 0xFF if code.bit_length() < 64 else 0xFF
        complain(error.code)
        return 1
    uncaught = sys.last_type, sys.last_value, sys.last_traceback = as_the_job_saw(error)
    flush_streams()
    try:
        sys.excepthook(*uncaught)
    except SystemExit as request:
        return report(request)
    except BaseException as failure:
        complain("Error in sys.excepthook:")
        sys.__excepthook__(*as_the_job_saw(failure))
        complain("\nOriginal exception was:")
        sys.__excepthook__(*uncaught)
    return -_signal.SIGINT if type(error) is KeyboardInterrupt else 1


def as_the_job_saw(error: BaseException) -> tuple[Any, Any, Any]:
    """Leaves out the frame that caught the error."""
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
    return type(error), error, error.__traceback__


def complain(message: object) -> None:
    try:  # noqa: SIM105
        print(message, file=getattr(sys, "stderr", None) or sys.__stderr__)
    except Exception:
        pass


def shut_down(code: int, modules: frozenset[str]) -> int:
    """What a program can see of the interpreter's shutdown. The rest would triple a job's time."""
    if threading := sys.modules.get("threading"):
        threading._shutdown()
    try:  # noqa: SIM105
        atexit._run_exitfuncs()
    except BaseException:  # Python 3.9 raises the last error, which it has printed.
        pass
    if failure := flush_streams():
        complain(f"Exception ignored on flushing sys.stdout:\n{failure}")
    for item in gc.get_objects():  # Only the job's: the rest are frozen.
        if isinstance(item, _io._IOBase):
            flush(item)
    item = sys.last_value = sys.last_traceback = None
    for number in ALL_SIGNALS:  # A handler would keep the job's variables alive.
        if callable(_signal.getsignal(number)):
            _signal.signal(number, _signal.SIG_DFL)
    del sys.modules["__main__"]
    for name in sys.modules.keys() - modules:
        del sys.modules[name]
    gc.collect()  # Runs the finalisers.
    flush_streams()
    fflush(None)
    return 120 if failure else code


def flush_streams() -> str:
    """Returns why stdout could not be flushed."""
    failures = [flush(getattr(sys, name, None)) for name in ("stdout", "stderr", "__stdout__", "__stderr__")]
    return failures[0]


def flush(stream: Any) -> str:
    try:
        if stream is not None and not getattr(stream, "closed", False):
            stream.flush()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return ""
