// Package policy asks Open Policy Agent whether a run or a connection may go ahead.
//
//	engine, err := policy.Open(ctx, "agents.rego")
//	defer engine.Close()
//	decision, err := engine.Decide(ctx, policy.Input{Action: "run", Command: argv})
package policy

import (
	"encoding/json"
	"time"
)

// Decision is a policy's answer.
type Decision struct {
	Allow   bool
	Reasons []string // each one line with no control characters; perhaps none
}

// Input is what a policy sees as `input`. Every field is always present and none is null,
// so that no rule is undefined by surprise.
type Input struct {
	Action     string            `json:"action"` // "run" or "connect"
	User       User              `json:"-"`      // as user and uid
	Labels     map[string]string `json:"labels"`
	Command    []string          `json:"command"`
	Code       string            `json:"code"`
	Language   string            `json:"language"`
	Stage      string            `json:"stage"`
	Workdir    string            `json:"workdir"`
	Session    string            `json:"session"`
	Fork       string            `json:"fork"`
	Background bool              `json:"background"`
	Files      []string          `json:"files"` // to write
	Fetch      []string          `json:"fetch"`
	Diff       bool              `json:"diff"`
	Ports      []Port            `json:"ports"`
	Limits     Limits            `json:"limits"`
	Volumes    []Volume          `json:"volumes"`
	AllowHosts []string          `json:"allow_hosts"`
	AllowURLs  []string          `json:"allow_urls"`
	Secrets    []Secret          `json:"secrets"`
	Host       string            `json:"host"` // for "connect"
	Port       int               `json:"port"`
	Method     string            `json:"method"` // for "connect" to a host with a secret or a URL rule
	Path       string            `json:"path"`
	History    History           `json:"history"`
}

// User is who called gojail.
type User struct {
	UID  int
	Name string
}

// Limits are those of the run. Zero means none.
type Limits struct {
	MemoryBytes int64   `json:"memory_bytes"`
	Pids        int     `json:"pids"`
	CPUs        float64 `json:"cpus"`
	CPUTimeMS   int64   `json:"cpu_time_ms"`
	TimeoutMS   int64   `json:"timeout_ms"`
}

// Volume is a host path that the jail sees.
type Volume struct {
	Host string `json:"host"`
	Jail string `json:"jail"`
	Mode string `json:"mode"` // "ro", "rw" or "cow"
}

// Port is one of the jail's that is published.
type Port struct {
	Jail   int    `json:"jail"`
	Host   int    `json:"host"` // 0 for a free one
	HostIP string `json:"host_ip"`
}

// History is what this caller did lately. The policy also gets totals of its denials.
type History struct {
	Runs []PastRun `json:"runs"` // newest last, without the current one
	// CurrentDeniedConnections counts the refusals so far in the current run.
	CurrentDeniedConnections int `json:"current_denied_connections"`
}

// Secret is one that the jail can use.
type Secret struct {
	Name  string   `json:"name"`
	Hosts []string `json:"hosts"`
}

// PastRun is a run that has ended or was denied, or Count of them that are alike.
type PastRun struct {
	Time              time.Time         `json:"time"`
	Status            string            `json:"status"`
	Labels            map[string]string `json:"labels"`
	DeniedConnections int               `json:"denied_connections"` // of all Count runs
	Count             int               `json:"count"`
}

// MarshalJSON implements json.Marshaler.
func (in Input) MarshalJSON() ([]byte, error) {
	type fields Input
	in.Labels = objectOf(in.Labels)
	in.Command, in.Volumes, in.AllowHosts = arrayOf(in.Command), arrayOf(in.Volumes), arrayOf(in.AllowHosts)
	in.AllowURLs, in.Secrets = arrayOf(in.AllowURLs), arrayOf(in.Secrets)
	in.Files, in.Fetch, in.Ports = arrayOf(in.Files), arrayOf(in.Fetch), arrayOf(in.Ports)
	return json.Marshal(struct {
		fields
		User string `json:"user"`
		UID  int    `json:"uid"`
	}{fields(in), in.User.Name, in.User.UID})
}

// MarshalJSON implements json.Marshaler.
func (h History) MarshalJSON() ([]byte, error) {
	type fields History
	totalled := struct {
		fields
		DeniedRuns        int `json:"denied_runs"`
		DeniedConnections int `json:"denied_connections"`
		Denials           int `json:"denials"`
	}{fields: fields(h), DeniedConnections: h.CurrentDeniedConnections}
	totalled.Runs = make([]PastRun, len(h.Runs))
	for i, run := range h.Runs {
		run.Labels = objectOf(run.Labels)
		totalled.Runs[i] = run
		totalled.DeniedConnections += run.DeniedConnections
		if run.Status == "denied" {
			totalled.DeniedRuns += run.Count
		}
	}
	totalled.Denials = totalled.DeniedRuns + totalled.DeniedConnections
	return json.Marshal(totalled)
}

func arrayOf[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func objectOf(labels map[string]string) map[string]string {
	if labels == nil {
		return map[string]string{}
	}
	return labels
}
