"""Run untrusted code in a Linux jail.

>>> import gojail
>>> gojail.run("print(6 * 7)").stdout
'42\\n'

`Pool` runs many jobs from a warm interpreter, and `Session` keeps state between steps.
"""

from ._errors import Error
from ._once import arun, run
from ._pool import Pool
from ._request import Job
from ._result import Change, Connection, EnforcedBy, File, JobError, Result, Usage
from ._session import Session

__all__ = [
    "Change",
    "Connection",
    "EnforcedBy",
    "Error",
    "File",
    "Job",
    "JobError",
    "Pool",
    "Result",
    "Session",
    "Usage",
    "arun",
    "run",
]
