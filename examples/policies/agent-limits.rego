# Each agent has its own ceilings, and an unknown one may not run at all.
#
#   gojail --policy agent-limits.rego --label agent=analyst --memory 1g -- python3 job.py
package gojail

import rego.v1

ceilings := {
	"assistant": {"memory_bytes": 256 * mib, "pids": 64, "cpus": 1, "timeout_ms": 10000},
	"analyst": {"memory_bytes": 2048 * mib, "pids": 256, "cpus": 4, "timeout_ms": 300000},
}

mib := 1024 * 1024

agent := object.get(input.labels, "agent", "")

default allow := false

allow if count(reasons) == 0

reasons contains sprintf("agent %q is unknown: name one with --label agent=NAME", [agent]) if not ceilings[agent]

reasons contains sprintf("%s may have %s up to %v", [agent, limit, ceiling]) if {
	some limit, ceiling in ceilings[agent]
	not within(limit, ceiling)
}

within(limit, ceiling) if {
	input.limits[limit] > 0 # zero means no limit
	input.limits[limit] <= ceiling
}
