"""A session's interpreter: runs one step for each JSON line on the channel, as a notebook does.

The steps share this process, so the supervisor trusts nothing that it says.
"""

from __future__ import annotations

import os
import sys

# The user's directories come before the standard library, and may have a json.py or a struct.py.
USERS_PATH = sys.path[: sys.path.index(os.path.dirname(os.__file__))]
USERS_MODULES = {  # A .pth file or sitecustomize may have imported them already.
    name: sys.modules.pop(name)
    for name, module in list(sys.modules.items())
    if str(getattr(module, "__file__", "")).startswith(tuple(f"{at}/{name.partition('.')[0]}" for at in USERS_PATH))
}
MODULES_AT_START = set(sys.modules)
del sys.path[: len(USERS_PATH)]
try:
    import ast
    import builtins
    import linecache
    import resource
    import signal
    import traceback
    from base64 import b64decode
    from importlib.machinery import PathFinder
    from json import dumps, loads
    from types import CodeType, FrameType, ModuleType, SimpleNamespace  # noqa: F401 (for display.py)
    from typing import Any
finally:
    sys.path[:0] = USERS_PATH

TYPE_CHECKING = False
if TYPE_CHECKING:  # These files run after this one, with the same names.
    from display import PICTURES, display, ipython_display, redirect_display_imports, save_forms
    from magics import Magics, parse_magics
    from packages import Packages
    from plots import show_figures

CHANNEL = 4
HOME = "/tmp"
OWN_FILES = ("<gojail>", "/etc/gojail/")
CO_COROUTINE = 0x80
RLIMIT_LOCKS = 10


class Session:
    def __init__(self, magics_source: str, packages: Packages) -> None:
        module = sys.modules["__main__"] = ModuleType("__main__")
        self.variables = module.__dict__
        self.variables["__builtins__"] = builtins
        self.interruptible = False
        self.magics_source = magics_source
        self.before_step: Any = None
        self.packages = packages
        sys.meta_path.append(self.packages)
        vars(builtins).update(display=display, __ipython_display__=ipython_display)
        self.loop: Any = None
        self.pid = os.getpid()
        signal.signal(signal.SIGINT, self.on_interrupt)  # A step's time can be up before it has been read.

    def on_interrupt(self, _number: int, _frame: FrameType | None) -> None:
        if self.interruptible:
            raise KeyboardInterrupt

    def step(self, request: dict[str, Any]) -> dict[str, Any]:
        reply = {"step": request["step"], "exit_code": 0}
        signal.signal(signal.SIGINT, self.on_interrupt)  # An earlier step may have replaced it.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        for action in self.run, show_figures:
            try:
                try:
                    self.interruptible = True
                    action(request, reply)
                finally:
                    self.interruptible = False
            except BaseException as error:
                reply["exit_code"] = report(error)
            flush_streams()
            if os.getpid() != self.pid:  # The step forked, and this is its child.
                os._exit(reply["exit_code"])
        signal.signal(signal.SIGINT, self.on_interrupt)
        return reply

    def run(self, request: dict[str, Any], reply: dict[str, Any]) -> None:
        provide(request)
        if not request["dir"]:
            return self.run_here(request, reply)
        before = os.open(".", os.O_PATH)
        try:
            os.chdir(request["dir"])
            sys.path.insert(0, request["dir"])
            try:
                return self.run_here(request, reply)
            finally:
                if request["dir"] in sys.path:
                    sys.path.remove(request["dir"])
        finally:
            os.fchdir(before)
            os.close(before)

    def run_here(self, request: dict[str, Any], reply: dict[str, Any]) -> None:
        self.packages.refresh()
        if self.before_step:
            self.before_step()
        value = self.execute(request["code"].removeprefix("\ufeff"), f"<step {request['step']}>")
        if value is not None:
            self.variables["_"] = value
            limit = request["max_value"]
            reply["value"] = repr(value)[:limit].encode(errors="replace")[:limit]
            try:  # noqa: SIM105
                save_forms(value, PICTURES)
            except Exception:  # The step did not ask for it.
                pass

    def execute(self, code: str, name: str, scope: Any = None) -> Any:
        """Returns the value of a final expression."""
        linecache.cache[name] = len(code), None, code.splitlines(keepends=True), name
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        try:
            tree, is_python = compile(code, name, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True), True
        except SyntaxError:
            is_python = False
        if not is_python:
            if "__magics__" not in vars(builtins):
                exec(compile(self.magics_source, OWN_FILES[0], "exec"), globals())
                vars(builtins)["__magics__"] = Magics(self)
            tree = parse_magics(code, name, flags)
        if "IPython" in code:
            redirect_display_imports(tree)
        final = None
        if tree.body and isinstance(tree.body[-1], ast.Expr) and not ends_with_semicolon(code, tree.body[-1]):
            final = compile(ast.Expression(tree.body.pop().value), name, "eval", flags, dont_inherit=True)
        self.evaluate(compile(tree, name, "exec", flags, dont_inherit=True), scope)
        return self.evaluate(final, scope) if final else None

    def evaluate(self, code: CodeType, scope: Any) -> Any:
        value = eval(code, self.variables, scope)
        if not code.co_flags & CO_COROUTINE:
            return value
        import asyncio

        self.loop = self.loop or asyncio.new_event_loop()
        task = self.loop.create_task(value)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()  # If it was interrupted, it must not resume during a later step.


def ends_with_semicolon(code: str, statement: ast.stmt) -> bool:
    line = code.encode().splitlines()[(statement.end_lineno or 1) - 1]
    return line[statement.end_col_offset :].lstrip().startswith(b";")


def provide(request: dict[str, Any]) -> None:
    """Gives a step its variables, files and stdin."""
    if request["mark"]:  # By which the supervisor tells the step's processes from those of earlier ones.
        try:  # noqa: SIM105
            resource.setrlimit(RLIMIT_LOCKS, (request["mark"], request["mark"]))
        except (OSError, ValueError):  # An earlier step has lowered it further.
            pass
    os.environ.update(pair.split("=", 1) for pair in request["env"] or ())
    for file in request["files"] or ():
        os.makedirs(os.path.dirname(file["Path"]), exist_ok=True)
        with open(file["Path"], "wb") as target:
            target.write(b64decode(file["Content"] or ""))
            if file["Executable"]:
                os.fchmod(target.fileno(), 0o755)
    sys.path_importer_cache.pop(HOME, None)
    stdin = os.memfd_create("stdin") if hasattr(os, "memfd_create") else os.open(HOME, os.O_TMPFILE | os.O_RDWR, 0o600)
    os.pwrite(stdin, b64decode(request["stdin"] or ""), 0)
    if stdin != 0:
        os.dup2(stdin, 0)
        os.close(stdin)
    sys.stdin = open(0, encoding="utf-8", errors="surrogateescape", closefd=False)  # noqa: SIM115


def report(error: BaseException) -> int:
    """Prints what ended a step, and returns its exit code."""
    if isinstance(error, SystemExit) and (error.code is None or isinstance(error.code, int)):
        code = error.code or 0
        return code & 0xFF if code.bit_length() < 64 else 0xFF
    try:
        text = describe(error)
    except Exception:  # It runs the step's own __str__.
        text = f"{type(error).__name__}\n"
    flush_streams()
    with open(2, "w", encoding="utf-8", errors="backslashreplace", closefd=False) as stderr:
        stderr.write(text)
    return 1


def describe(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"{error.code}\n"
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(OWN_FILES)]
    return "".join(summary.format())


def flush_streams() -> None:
    for name in "stdout", "stderr", "__stdout__", "__stderr__":
        try:  # noqa: SIM105
            getattr(sys, name).flush()
        except Exception:  # A step may have closed or replaced it.
            pass


def forget_shadowed_modules() -> None:
    """Lets the steps import their own module where this program has the standard one."""
    for name in sys.modules.keys() - MODULES_AT_START:
        spec = PathFinder.find_spec(name.partition(".")[0], USERS_PATH)
        if spec and spec.origin:
            del sys.modules[name]
    sys.modules.update(USERS_MODULES)


def main(preload: list[str], magics_source: str, keeps_path: bool = False) -> None:
    os.set_inheritable(CHANNEL, False)
    os.unlink(sys.argv[0])
    sys.argv[0] = ""
    forget_shadowed_modules()
    with open(CHANNEL, "rb", closefd=False) as requests, open(CHANNEL, "wb") as replies:

        def answer(line: str, value: bytes = b"") -> None:
            replies.write(line.replace("\n", " ").encode(errors="replace") + b"\n" + value)
            replies.flush()

        for name in preload:
            try:
                __import__(name)
            except BaseException as error:
                answer(f"error cannot preload {name}: {type(error).__name__}: {error}"[:2000])
                return
        session = Session(magics_source, Packages(keeps_path))
        answer("ready")
        for line in requests:
            reply = session.step(loads(line))
            value = reply.pop("value", b"")
            answer(dumps({**reply, "value_bytes": len(value)}), value)
