package audit

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A record is laid out so that a reader can walk the log backwards without reading the bulk: the fields that
// select a run come first, and the record's own size comes last. No text can imitate these marks, because
// the quotes in text are escaped and a label's value is always a string.
const (
	recordMark      = `{"v":1,"event":"`
	startDetailMark = `,"limits":{`
	endDetailMark   = `,"usage":{`
	sizeMark        = `,"record_bytes":`
)

// listBudget is the encoded size after which the rest of a list in an end record is only counted.
const listBudget = 128 << 10

// beginRecord leaves a newline in front, for when the log's last line turns out to be unfinished.
func beginRecord(event, runID string, at time.Time, bulk int) *encoder {
	if at.IsZero() {
		at = time.Now()
	}
	e := &encoder{buf: make([]byte, 0, 1024+bulk+bulk/4)}
	e.buf = append(e.buf, "\n"+recordMark+event+`"`...)
	e.text("run_id", runID)
	e.text("time", at.UTC().Format(time.RFC3339Nano))
	return e
}

func finishRecord(e *encoder) []byte {
	size := len(e.buf) - len("\n")
	return append(e.buf, sizeMark+strconv.Itoa(size)+"}\n"...)
}

// EncodeID returns a Start's ID. A number stays one, and anything else but nil becomes text.
func EncodeID(id any) json.RawMessage {
	const longest = 1024
	if id == nil {
		return nil
	}
	text := fmt.Sprint(id)
	if _, isText := id.(string); !isText && len(text) <= longest && isNumber(text) {
		return json.RawMessage(text)
	}
	var e encoder
	e.quote(text[:min(len(text), longest)])
	return e.buf
}

func isNumber(text string) bool {
	return strings.Trim(text, "0123456789+-.eE") == "" && json.Valid([]byte(text))
}

func (s *Start) encode() []byte {
	e := beginRecord("start", s.RunID, s.Time, len(s.Code))
	e.textMap("labels", s.Labels)
	e.object("limits", func() {
		e.integer("memory_bytes", s.Limits.MemoryBytes)
		e.integer("pids", int64(s.Limits.Pids))
		e.decimal("cpus", s.Limits.CPUs)
		e.integer("cpu_time_ms", s.Limits.CPUTimeMS)
		e.integer("timeout_ms", s.Limits.TimeoutMS)
		e.integer("max_output_bytes", s.Limits.MaxOutputBytes)
	})
	e.object("caller", func() {
		e.integer("uid", int64(s.Caller.UID))
		e.optional("user", s.Caller.User)
		e.integer("pid", int64(s.Caller.PID))
		e.optional("frontend", s.Caller.Frontend)
	})
	if s.ID != nil {
		e.key("id")
		e.buf = append(e.buf, s.ID...)
	}
	e.optional("stage", s.Stage)
	e.texts("command", s.Command)
	e.optional("code", s.Code)
	e.optional("language", s.Language)
	e.optional("session", s.Session)
	e.optional("after_run", s.AfterRun)
	e.optional("workdir", s.Workdir)
	e.optional("fork", s.Fork)
	if s.Background {
		e.boolean("background", true)
	}
	e.texts("fetch", s.Fetch)
	if s.Diff {
		e.boolean("diff", true)
	}
	e.texts("ports", s.Ports)
	objects(e, "mounts", s.Mounts, maxRecord, func(m Mount) {
		e.text("host", m.Host)
		e.text("jail", m.Jail)
		e.text("mode", m.Mode)
	})
	e.texts("env_names", s.EnvNames)
	e.texts("file_names", s.FileNames)
	e.texts("allow_hosts", s.AllowHosts)
	e.texts("allow_urls", s.AllowURLs)
	e.texts("secrets", s.Secrets)
	e.optional("isolation", s.Isolation)
	e.optional("image", s.Image)
	e.optional("rootfs", s.RootFS)
	return finishRecord(e)
}

func (r *End) encode(uid int) []byte {
	e := beginRecord("end", r.RunID, r.Time, min(len(r.Stdin.Head)+len(r.Stdout.Head)+len(r.Stderr.Head), 3*HeadSize))
	e.integer("uid", int64(uid))
	e.textMap("labels", r.Labels)
	e.text("status", r.Status)
	e.integer("exit_code", int64(r.ExitCode))
	e.integer("denied_connections", int64(r.DeniedConnections))
	e.object("usage", func() {
		e.decimal("setup_ms", r.Usage.SetupMS)
		e.decimal("wall_ms", r.Usage.WallMS)
		e.decimal("cpu_ms", r.Usage.CPUMS)
		e.integer("peak_memory_bytes", r.Usage.PeakMemoryBytes)
		if r.Usage.CPUWaitMS > 0 {
			e.decimal("cpu_wait_ms", r.Usage.CPUWaitMS)
		}
	})
	e.object("enforced_by", func() {
		e.optional("memory", r.EnforcedBy.Memory)
		e.optional("pids", r.EnforcedBy.Pids)
		e.optional("cpu", r.EnforcedBy.CPU)
	})
	e.optional("signal", r.Signal)
	e.optional("message", r.Message[:min(len(r.Message), 4<<10)])
	r.Stdin.encode(e, "stdin")
	r.Stdout.encode(e, "stdout")
	r.Stderr.encode(e, "stderr")
	if r.Value != "" {
		Stream{Head: []byte(r.Value[:min(len(r.Value), HeadSize)]), Length: int64(len(r.Value))}.encode(e, "value")
	}
	r.encodeLists(e)
	return finishRecord(e)
}

func (r *End) encodeLists(e *encoder) {
	objects(e, "files", r.Files, listBudget, func(f File) {
		e.text("path", f.Path)
		e.integer("size", f.Size)
	})
	objects(e, "changes", r.Changes, listBudget, func(c Change) {
		e.text("path", c.Path)
		e.text("kind", c.Kind)
	})
	objects(e, "connections", r.Connections, listBudget, func(c Connection) {
		e.text("host", c.Host)
		e.integer("port", int64(c.Port))
		e.boolean("allowed", c.Allowed)
		e.optional("reason", c.Reason)
		e.optional("method", c.Method)
		e.optional("path", c.Path)
		e.optional("secret", c.Secret)
	})
	objects(e, "secrets_sent", r.SecretsSent, listBudget, func(s SecretSent) {
		e.text("name", s.Name)
		e.text("host", s.Host)
		e.integer("port", int64(s.Port))
	})
	objects(e, "decisions", r.Decisions, listBudget, func(d Decision) {
		e.text("action", d.Action)
		if d.Host != "" {
			e.text("host", d.Host)
			e.integer("port", int64(d.Port))
		}
		e.optional("method", d.Method)
		e.optional("path", d.Path)
		e.boolean("allow", d.Allow)
		e.texts("reasons", d.Reasons)
	})
	list(e, "denied_syscalls", r.DeniedSyscalls, listBudget, e.quote)
}

func (s Stream) encode(e *encoder, name string) {
	kept, length := min(len(s.Head), HeadSize), max(s.Length, int64(len(s.Head)))
	e.text(name, string(s.Head[:kept]))
	e.integer(name+"_length", length)
	e.boolean(name+"_truncated", length > int64(kept))
}
