"""Buffers the output of a snippet that prints fast, for 10 ms at a time. It has the names of sitecustomize.py."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import os
from time import monotonic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sitecustomize import forks, stdout, write, write_now

    credit: int
    is_bursting: bool

MOST_CREDIT, CREDIT_PER_SECOND, BURST_NANOSECONDS = 4096, 2000, 10_000_000
credited_at = monotonic()
timers: dict[int, Any] = {}  # By pid, since a fork has none of its parent's.


def change_pace(data: bytes) -> Any:
    global credit, credited_at, is_bursting
    if credit < 0:
        now = monotonic()
        credit, credited_at = min(int((now - credited_at) * CREDIT_PER_SECOND), MOST_CREDIT) - 1, now
    is_bursting = credit < 0
    configure()
    size = write(data)
    if is_bursting:
        vars(stdout_buffer).pop("write", None)
        start_timer()
    elif stdout.write_through or bytes(data[-1:]) == b"\n":
        stdout_buffer.flush()
    return size


def end_burst() -> None:
    global is_bursting
    is_bursting = False
    if configure():
        stdout_buffer.write = write_now
    else:  # The signal came in the middle of a write.
        is_bursting = True
        start_timer()


def configure() -> bool:
    """Flushes too. With threads or forks, only whole lines are sent, or theirs would be mixed."""
    is_alone = not (forks or _thread._count())
    try:
        stdout.reconfigure(write_through=is_alone and not is_bursting, line_buffering=not (is_alone or is_bursting))
        stdout.flush()  # What another thread printed while reconfigure was flushing.
    except RuntimeError:
        return False
    except (OSError, ValueError):  # The snippet hears of a closed stream when it writes.
        pass
    return True


def start_timer() -> None:
    """Not a thread, which forks and exits would trip over, and not one of the three timers that Python offers."""
    try:
        if os.getpid() not in timers:
            import ctypes

            library, timer = ctypes.PyDLL("librt.so.1"), ctypes.c_void_p()
            event = (ctypes.c_int * 16)(0, 0, _signal.SIGURG)  # By default it is ignored.
            once = (ctypes.c_long * 4)(0, 0, 0, BURST_NANOSECONDS)
            if library.timer_create(1, event, ctypes.byref(timer)) == 0:
                timers[os.getpid()] = lambda: library.timer_settime(timer, 0, once, None)
        timers[os.getpid()]()
    except Exception:  # Then the output stays buffered, as in any Python.
        pass


stdout_buffer = write.__self__
