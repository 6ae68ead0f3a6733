"""Makes a CodeAgent know of its GojailExecutor.

smolagents tells an executor nothing of its agent, saves any given one as "local", and has no hook
for either. So three methods of CodeAgent are wrapped; for other executors they do as before.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from smolagents import CodeAgent, agents

from .._command import spell
from .._errors import Error
from ._executor import GojailExecutor

# Without this module, smolagents refuses these names and quotes them, so they hold the remedy.
_REMEDY = " (import gojail.smolagents before loading this agent)"
_EXECUTOR_TYPE = "gojail" + _REMEDY
_SECRETS = "env", "upstream_proxy"  # push_to_hub publishes what is saved
_WITHHELD = "<not saved>"


def adapt_code_agent() -> None:
    _wrap("__init__", _init)
    _wrap("to_dict", _to_dict)
    _wrap("create_python_executor", _create_python_executor)
    getattr(agents, "AGENT_REGISTRY", {})["CodeAgent" + _REMEDY] = _ManagedAgentLoader


def _wrap(name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(CodeAgent, name)

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(CodeAgent, name, method)


def _init(original: Callable[..., None], agent: CodeAgent, /, *args: Any, **kwargs: Any) -> None:
    original(agent, *args, **kwargs)
    if isinstance(agent.python_executor, GojailExecutor) and agent.max_print_outputs_length is not None:
        agent.python_executor.max_print_outputs_length = agent.max_print_outputs_length


def _to_dict(original: Callable[..., dict[str, Any]], agent: CodeAgent) -> dict[str, Any]:
    saved = original(agent)
    if isinstance(agent.python_executor, GojailExecutor):
        options = agent.python_executor._options
        # A manager's from_dict overrides the executor_type of its managed agents, but not their class.
        saved["class"] += _REMEDY
        saved["executor_type"] = _EXECUTOR_TYPE
        saved["executor_kwargs"] = {
            name: _WITHHELD if value and name in _SECRETS else _plain(value) for name, value in options.items()
        }
    return saved


def _plain(value: Any) -> Any:
    """Returns an option as JSON can hold it."""
    if isinstance(value, Mapping):
        return {str(key): str(each) for key, each in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [spell(each) for each in value]
    return value if value is None or isinstance(value, (int, float)) else spell(value)


def _create_python_executor(original: Callable[..., Any], agent: CodeAgent) -> Any:
    if agent.executor_type != _EXECUTOR_TYPE:
        return original(agent)
    withheld = [name for name, value in agent.executor_kwargs.items() if value == _WITHHELD]
    if withheld:
        raise Error(
            f"this agent was saved without its {' and '.join(withheld)}, which may hold secrets: "
            "load it with executor=GojailExecutor(...), or fill in executor_kwargs in its agent.json"
        )
    return GojailExecutor(**agent.executor_kwargs)


class _ManagedAgentLoader:
    """Gives a managed agent the jail that it had, whatever runs its manager's code."""

    @staticmethod
    def from_dict(saved: dict[str, Any], **inherited: Any) -> Any:
        return CodeAgent.from_dict(saved, **{k: v for k, v in inherited.items() if not k.startswith("executor")})
