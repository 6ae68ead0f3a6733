// Package audit keeps a JSON Lines record of what went into and came out of each run.
//
//	log, err := audit.Open(path)
//	err = log.Start(&audit.Start{RunID: id, Command: argv})
//	err = log.End(&audit.End{RunID: id, Status: "exited"})
//
// The format is stored data: docs/audit.md describes it, and testdata/v1.jsonl must stay readable.
package audit

import (
	"encoding/json"
	"time"
)

// HeadSize is how much of each stream a record keeps.
const HeadSize = 64 << 10

// BetweenSteps is the status of a pair of records that is no run: it has the connections that a session's jail
// made while no step was running.
const BetweenSteps = "between_steps"

// Start is what is known before the program runs. A zero Time means now.
type Start struct {
	RunID      string            `json:"run_id"`
	Time       time.Time         `json:"time"`
	ID         json.RawMessage   `json:"id"`    // the job's: a string or a number
	Stage      string            `json:"stage"` // if the job has several runs
	Command    []string          `json:"command"`
	Code       string            `json:"code"`
	Language   string            `json:"language"`
	Session    string            `json:"session"`
	AfterRun   string            `json:"after_run"` // for BetweenSteps, the session's latest step
	Workdir    string            `json:"workdir"`   // if the job has its own
	Fork       string            `json:"fork"`
	Background bool              `json:"background"`
	Fetch      []string          `json:"fetch"`
	Diff       bool              `json:"diff"`
	Ports      []string          `json:"ports"` // as IP:HOST_PORT:PORT, in which 0 is a free one
	Caller     Caller            `json:"caller"`
	Labels     map[string]string `json:"labels"`
	Limits     Limits            `json:"limits"`
	Mounts     []Mount           `json:"mounts"`
	EnvNames   []string          `json:"env_names"`
	FileNames  []string          `json:"file_names"`
	AllowHosts []string          `json:"allow_hosts"`
	AllowURLs  []string          `json:"allow_urls"`
	Secrets    []string          `json:"secrets"` // as NAME=HOST,HOST
	Isolation  string            `json:"isolation"`
	Image      string            `json:"image"`
	RootFS     string            `json:"rootfs"`
}

// Caller is who asked for the run.
type Caller struct {
	UID      int    `json:"uid"`
	User     string `json:"user"`
	PID      int    `json:"pid"`
	Frontend string `json:"frontend"` // such as run, batch or mcp
}

// Limits are the bounds that the run was given; 0 is none.
type Limits struct {
	MemoryBytes    int64   `json:"memory_bytes"`
	Pids           int     `json:"pids"`
	CPUs           float64 `json:"cpus"`
	CPUTimeMS      int64   `json:"cpu_time_ms"`
	TimeoutMS      int64   `json:"timeout_ms"`
	MaxOutputBytes int64   `json:"max_output_bytes"`
}

// Mount is a host path that the jail could see.
type Mount struct {
	Host string `json:"host"`
	Jail string `json:"jail"`
	Mode string `json:"mode"`
}

// End is how a run turned out. A zero Time means now.
// The log cuts whatever the program can inflate: the streams, Message, Value and the lists.
type End struct {
	RunID          string            `json:"run_id"`
	Time           time.Time         `json:"time"`
	Status         string            `json:"status"`
	ExitCode       int               `json:"exit_code"`
	Signal         string            `json:"signal"`
	Message        string            `json:"message"`
	Usage          Usage             `json:"usage"`
	EnforcedBy     EnforcedBy        `json:"enforced_by"`
	Stdin          Stream            `json:"-"`
	Stdout         Stream            `json:"-"`
	Stderr         Stream            `json:"-"`
	Value          string            `json:"value"`
	Files          []File            `json:"files"`
	Changes        []Change          `json:"changes"`
	Connections    []Connection      `json:"connections"`
	SecretsSent    []SecretSent      `json:"secrets_sent"` // also those that Connections has no room for
	Decisions      []Decision        `json:"decisions"`
	DeniedSyscalls []string          `json:"denied_syscalls"`
	Labels         map[string]string `json:"labels"` // again, so that history needs only end records

	DeniedConnections int `json:"denied_connections"` // with those that Connections has no room for
}

// Usage is what the run consumed.
type Usage struct {
	SetupMS         float64 `json:"setup_ms"`
	WallMS          float64 `json:"wall_ms"`
	CPUMS           float64 `json:"cpu_ms"`
	PeakMemoryBytes int64   `json:"peak_memory_bytes"`
	CPUWaitMS       float64 `json:"cpu_wait_ms"`
}

// EnforcedBy names the mechanism behind each limit.
type EnforcedBy struct {
	Memory string `json:"memory"`
	Pids   string `json:"pids"`
	CPU    string `json:"cpu"`
}

// Stream is the beginning of stdin, stdout or stderr, and the length of the whole.
type Stream struct {
	Head   []byte
	Length int64
}

// File is one that the program left in /tmp/out.
type File struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
}

// Change is a discarded write to a cow volume.
type Change struct {
	Path string `json:"path"`
	Kind string `json:"kind"`
}

// Connection is an attempt to reach a host through the proxy.
type Connection struct {
	Host    string `json:"host"`
	Port    int    `json:"port"`
	Allowed bool   `json:"allowed"`
	Reason  string `json:"reason"`
	Method  string `json:"method"`
	Path    string `json:"path"`
	Secret  string `json:"secret"` // the names of those that were sent
}

// SecretSent says that a host has had a secret's value.
type SecretSent struct {
	Name string `json:"name"`
	Host string `json:"host"`
	Port int    `json:"port"`
}

// Decision is a policy's answer about a run or a connection.
type Decision struct {
	Action  string   `json:"action"`
	Host    string   `json:"host"`
	Port    int      `json:"port"`
	Method  string   `json:"method"`
	Path    string   `json:"path"`
	Allow   bool     `json:"allow"`
	Reasons []string `json:"reasons"`
}
