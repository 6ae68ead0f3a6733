"""Run a smolagents CodeAgent's code in a jail.

>>> agent = CodeAgent(tools=[...], model=model, executor=GojailExecutor())
"""

from ._agent import adapt_code_agent as _adapt_code_agent
from ._executor import GojailExecutor

__all__ = ["GojailExecutor"]

_adapt_code_agent()
