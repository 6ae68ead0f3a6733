"""Scores a model's replies: python pass_at_k.py TASKS REPLIES [K...]

Both files are JSON Lines. A task has a task_id, and the fields that judge it, such as tests or cases.
A reply has a task_id and a reply.
"""

import json
import sys
from collections import defaultdict
from math import comb
from typing import Any

import gojail


def read(name: str) -> list[dict[str, Any]]:
    with open(name, encoding="utf-8-sig") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def pass_at(k: int, outcomes: list[bool]) -> float:
    """The chance that k of the replies, drawn at random, hold a right one."""
    return 1 - comb(outcomes.count(False), k) / comb(len(outcomes), k)


tasks = {task.pop("task_id"): task for task in read(sys.argv[1])}
jobs = [{**tasks[each["task_id"]], "id": each["task_id"], "reply": each["reply"]} for each in read(sys.argv[2])]
with gojail.Pool() as pool:
    results = list(pool.map(jobs, block="last"))
    # Again, and one at a time, in case it was the host's load.
    results = [pool.run(job, block="last") if r.verdict == "inconclusive" else r for job, r in zip(jobs, results)]

by_task = defaultdict(list)
for result in results:
    if result.verdict in ("inconclusive", ""):
        sys.exit(f"{result.id} cannot be scored: {result.message or 'it has neither tests nor cases'}")
    by_task[result.id].append(result.verdict == "accepted")
for k in map(int, sys.argv[3:] or ["1"]):
    if k > min(map(len, by_task.values())):
        sys.exit(f"pass@{k} needs {k} replies to each task")
    print(f"pass@{k}: {sum(pass_at(k, outcomes) for outcomes in by_task.values()) / len(by_task):.3f}")
