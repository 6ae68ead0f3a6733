"""The tests' side, whose exit code is the verdict."""

from __future__ import annotations

import builtins
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, NoReturn

    from link import OPERATIONS, Handle, Link, end, load, show

FAILED, RAISED, LOST, UNUSABLE = 80, 81, 82, 83  # See pyjudge.go.
SOLUTION = 0  # The number of its module.
USUAL_NAMES = {"np": "numpy", "pd": "pandas"}
Function = type(lambda: None)


class TestsLink(Link):
    def lost(self, why: str) -> NoReturn:
        end(LOST, f"the solution {why} before the tests were over")

    def perform(self, operation: str, target: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if operation in ("getattr", "setattr") and not may_reach(target, args[0], operation == "setattr"):
            raise AttributeError(
                f"{args[0]!r} is out of reach: of an object in the tests' jail, "
                "the solution has only the public attributes that the tests define"
            )
        return OPERATIONS[operation](target, *args, **keywords)


def may_reach(target: object, name: object, is_to_set: bool) -> bool:
    """Any other attribute may lead to a frame, a module or a file, and from there to the tests."""
    kind = target if isinstance(target, type) else type(target)
    if type(name) is not str or name[:1] == "_" or kind.__module__ != "__main__":
        return False
    if is_to_set:
        return kind is not target and not callable(getattr(kind, name, None))
    own = [vars(each) for each in kind.__mro__ if each.__module__ == "__main__"]
    return any(name in names for names in (getattr(target, "__dict__", {}), *own))


def after_each(word: str, text: str) -> Iterator[str]:
    """Yields what follows a whole word, wherever that is."""
    at = -1
    while (at := text.find(word, at + 1)) >= 0:
        before, after = text[max(at - 1, 0) : at], text[at + len(word) : at + len(word) + 2]
        if not any(edge.isalnum() or edge == "_" for edge in (before, after[:1])):
            yield after


class Names(dict):  # type: ignore[type-arg]
    """The tests' builtins. A name that is neither theirs, nor a builtin, nor a module's is the solution's."""

    link: Link
    source = ""

    def __missing__(self, name: str) -> Any:
        if name in vars(builtins) or name[:2] == "__":
            return vars(builtins)[name]
        if name != "solution" and any(a[:1] == "." and a[1:].isidentifier() for a in after_each(name, self.source)):
            try:
                return self.setdefault(name, __import__(USUAL_NAMES.get(name, name)))
            except ImportError:
                pass
        try:
            value = self.link.ask("getattr", SOLUTION, name)
        except AttributeError:
            self.link.last_raised = None
            return {"solution": sys.modules["solution"]}[name]
        return self.setdefault(name, value) if type(value) is Handle else value


def module_of(link: Link) -> Any:
    def attribute(name: str) -> Any:
        if name[:2] == "__":
            raise AttributeError(name)
        return link.ask("getattr", SOLUTION, name)

    module = type(sys)("solution")
    vars(module).update(__getattr__=attribute, __all__=[])  # A star would let it replace the tests' names.
    return module


def watch_unittest(results: list[Any]) -> None:
    """A runner keeps failures to itself, unless it is told to exit."""
    kind = __import__("unittest").TestResult
    start = kind.startTest

    def start_test(result: object, test: object) -> None:
        results.append(result)
        start(result, test)

    kind.startTest = start_test


def run_the_rest(module: Any, source: str, link: Link, results: list[Any]) -> None:
    """Runs the tests that were only defined, as for a runner. Any solution would pass those."""
    case = getattr(sys.modules.get("unittest"), "TestCase", ())
    has_cases = False
    for name, value in list(vars(module).items()):
        if type(value) not in (Function, type) or value.__module__ != "__main__":
            continue
        if type(value) is type and issubclass(value, case):
            has_cases = True
        elif name.lower().startswith("test") and len(list(after_each(name, source))) == 1:
            is_plain = type(value) is Function and not value.__code__.co_flags & 0x2A0  # No generator or coroutine.
            if not is_plain or value.__code__.co_argcount > len(value.__defaults__ or ()):
                end(UNUSABLE, f"nothing runs {name}: call it in the tests")
            value()
    if has_cases and not results:
        sys.modules["unittest"].main(exit=False)
    if type(vars(module).get("check")) is Function and not link.calls:
        end(UNUSABLE, "nothing calls check: end the tests with check(NAME), for the solution's function NAME")


def code_for(error: BaseException, link: Link) -> int:
    if isinstance(error, SystemExit):  # The tests' own: the solution can raise only an Exception here.
        return FAILED if error.code else 0
    if error is link.last_raised:
        link.ask("show", SOLUTION)
    show(error)
    if isinstance(error, ModuleNotFoundError) and not link.calls and not link.has_raised:
        return UNUSABLE
    failures = AssertionError, getattr(sys.modules.get("_pytest.outcomes"), "Failed", ())
    return FAILED if isinstance(error, failures) and error is not link.last_raised else RAISED


def run_tests(file: str) -> None:
    link, module, names = TestsLink(), type(sys)("__main__"), Names(vars(builtins))
    results: list[Any] = []
    try:
        names.source, code = load(file, module)
    except (SyntaxError, ValueError) as error:
        show(error)
        end(UNUSABLE)
    names.link, vars(module)["__builtins__"], sys.modules["solution"] = link, names, module_of(link)
    if "unittest" in names.source:
        watch_unittest(results)
    status = RAISED
    try:
        try:
            link.await_reply()
            exec(code, vars(module))
            run_the_rest(module, names.source, link, results)
            status = 0
        except BaseException as error:
            status = code_for(error, link)
        if any(result.failures or result.unexpectedSuccesses for result in results):
            status = FAILED
        elif any(result.errors for result in results):
            status = RAISED
    finally:
        end(status)
