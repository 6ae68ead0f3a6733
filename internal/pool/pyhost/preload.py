"""Starts a job cold where a template may not import its modules: imports them, then runs the file."""

from __future__ import annotations

import builtins
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType


def main(preload: list[str]) -> None:
    file = sys.argv[0] = sys.argv.pop()
    del getattr(sys, "orig_argv", [])[1:-1]
    if sys.path[0] == "":
        sys.path[0] = file.rpartition("/")[0]
    import_quietly(preload)
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader("__main__", file)
    module = sys.modules["__main__"] = type(sys)("__main__")
    vars(module).update(__file__=file, __cached__=None, __loader__=loader, __builtins__=builtins, __annotations__={})
    try:
        exec(compile(loader.get_data(file), file, "exec", dont_inherit=True), vars(module))
    except BaseException as error:
        report_from(error.__traceback__ and error.__traceback__.tb_next)
        raise


def import_quietly(names: list[str]) -> None:
    """As in a template, the modules get none of the job's streams."""
    streams, null = [os.dup(fd) for fd in range(3)], os.open(os.devnull, os.O_RDWR)
    for fd in range(3):
        os.dup2(null, fd)
    try:
        for name in names:
            __import__(name)
    except BaseException as error:
        sys.exit(f"cannot preload {name}: {type(error).__name__}: {error}".replace("\n", " ")[:2000])
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        for fd, stream in enumerate(streams):
            os.dup2(stream, fd)
            os.close(stream)
        os.close(null)


def report_from(frames: TracebackType | None) -> None:
    """Keeps this program's own frames out of the report that the interpreter is about to print."""
    hook = sys.excepthook
    sys.excepthook = lambda kind, error, _: hook(kind, error.with_traceback(frames), frames)
