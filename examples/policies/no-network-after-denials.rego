# An agent that was refused three times within an hour loses the network, even in the
# middle of a run. It may still run code.
package gojail

import rego.v1

max_denials := 3

since_ns := time.now_ns() - time.parse_duration_ns("1h")

agent(labels) := object.get(labels, "agent", "")

# A function, since OPA's reply holds the value of every rule, and its size is limited.
recent(runs) := [run |
	some run in runs
	agent(run.labels) == agent(input.labels)
	time.parse_rfc3339_ns(run.time) > since_ns
]

denials := total if {
	runs := recent(input.history.runs)
	total := sum([
		input.history.current_denied_connections,
		sum([run.denied_connections | some run in runs]),
		sum([run.count | some run in runs; run.status == "denied"]),
	])
}

default allow := false

allow if count(reasons) == 0

reasons contains sprintf("no network after %d denials within an hour", [denials]) if {
	input.action == "connect"
	denials >= max_denials
}
