"""A `gojail batch` process that cannot outlive this one.

The batch cancels its jobs and exits when its socket closes, so a forked child gives up its
copy at once. A fork from C skips that hook, so the batch also watches our process id.
"""

from __future__ import annotations

import atexit
import os
import select
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import suppress

from ._command import Command
from ._errors import Error

_KEPT_STDERR = 8 << 10
_EXIT_GRACE = 15  # seconds; gojail gives itself 10


class Process:
    def __init__(self, command: Command) -> None:
        self._said = b""
        with _descriptors:
            try:
                self._spawn(command)
            except OSError as error:
                raise Error(f"cannot start {command.args[0]}: {error.strerror}") from error
            _running.add(self)

    def _spawn(self, command: Command) -> None:
        # A socket, unlike a pipe, can be written without SIGPIPE, and half closed whoever else holds it.
        self._socket, theirs = socket.socketpair()
        read_end, write_end = os.pipe()
        with theirs, open(read_end, "rb") as their_file, open(write_end, "wb", buffering=0) as env_file:
            for end in self._socket, theirs:
                end.settimeout(None)  # whatever socket.setdefaulttimeout says
            try:
                self._child = subprocess.Popen(
                    [*command.args, f"--env-file=/dev/fd/{read_end}"] if command.env_file else command.args,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.PIPE,
                    bufsize=0,
                    pass_fds=[read_end],
                    env={**os.environ, **command.environment, "GOJAIL_PARENT_PID": str(os.getpid())},
                    start_new_session=True,  # Ctrl-C is for the caller to handle.
                )
            except BaseException:
                self._socket.close()
                raise
            their_file.close()
            unwritten = command.env_file
            with suppress(BrokenPipeError):  # It has refused a flag, and wait says which.
                while unwritten:
                    unwritten = unwritten[env_file.write(unwritten) :]
        assert self._child.stderr
        self._stderr = self._child.stderr

    def send(self, line: bytes) -> None:
        with suppress(OSError):  # It has died, and wait says why.
            self._socket.sendall(line, socket.MSG_NOSIGNAL)

    def end_input(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def hang_up(self) -> None:
        """Tells the batch that nothing will read its answers."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def lines(self) -> Iterator[bytes]:
        """Yields each whole line of output, until the process ends."""
        poll, stderr = select.poll(), self._stderr.fileno()
        for source in self._socket, stderr:
            poll.register(source, select.POLLIN)
        parts: list[bytes] = []
        while True:
            for descriptor, _ in poll.poll():
                if descriptor == stderr:
                    if not self._listen():
                        poll.unregister(stderr)
                    continue
                chunk = b""
                with suppress(ConnectionResetError):  # It left some of its input unread.
                    chunk = self._socket.recv(64 << 10)
                if not chunk:
                    return
                *ends, rest = chunk.split(b"\n")
                for end in ends:
                    line, parts = b"".join([*parts, end]), []
                    yield line
                parts.append(rest)

    def _listen(self) -> bool:
        chunk = self._stderr.read(_KEPT_STDERR) or b""
        self._said = (self._said + chunk)[:_KEPT_STDERR]
        return bool(chunk)

    def cancel(self) -> None:
        """Makes the batch kill its jobs, answer them and exit."""
        self._child.terminate()

    def wait(self) -> str:
        """Waits for the process, whose output has ended, and returns its own account of why."""
        code = self._child.wait()
        os.set_blocking(self._stderr.fileno(), False)
        while self._listen():
            pass
        lines = self._said.decode(errors="replace").splitlines()
        said = "\n".join(line for line in lines if not line.startswith("gojail: warning: "))
        if code < 0:
            return f"gojail batch was killed by signal {-code}\n{said}".rstrip()
        return said or f"gojail batch exited with code {code}"

    def release(self) -> None:
        with _descriptors:
            _running.discard(self)
            self._socket.close()
            self._stderr.close()


_descriptors = threading.RLock()  # held across a fork, so that the child knows each one that it has
_running: set[Process] = set()


def _disown() -> None:
    _descriptors._at_fork_reinit()  # type: ignore[attr-defined]
    for process in list(_running):
        process._child.poll()  # Popen learns that it is not our child, and does not warn of it.
        process.release()


@atexit.register
def _end_all() -> None:
    running = list(_running)
    for process in running:
        process.cancel()
    for process in running:
        with suppress(subprocess.TimeoutExpired):
            process._child.wait(_EXIT_GRACE)


# The lock's own methods are C, so no signal handler can run between a fork and the release.
os.register_at_fork(before=_descriptors.acquire, after_in_parent=_descriptors.release, after_in_child=_disown)
