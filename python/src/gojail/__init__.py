"""Run untrusted code in a Linux jail.

>>> import gojail
>>> gojail.run("print(6 * 7)").stdout
'42\\n'

`Pool` runs many jobs from a warm interpreter, and a `Session` is one jail for many steps.
"""

from ._errors import Error
from ._once import arun, run
from ._output import Output
from ._pool import Pool
from ._request import Job
from ._result import Change, Connection, EnforcedBy, File, JobError, Result, Usage
from ._running import Running
from ._session import Session

__all__ = [
    "Change",
    "Connection",
    "EnforcedBy",
    "Error",
    "File",
    "Job",
    "JobError",
    "Output",
    "Pool",
    "Result",
    "Running",
    "Session",
    "Usage",
    "arun",
    "run",
]
