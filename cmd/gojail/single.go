package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"

	"github.com/gojail/gojail/internal/front/catch"
	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/front/session"
	"github.com/gojail/gojail/internal/judge"
	"github.com/gojail/gojail/internal/keepwarm"
	"github.com/gojail/gojail/jail"
)

// runSpec runs one program on this process's streams, and passes signals on to it.
func runSpec(spec jail.Spec, how *options.Single, asJSON bool) int {
	spec.LeaveFiles = true
	if !asJSON && !isJudged(&spec) {
		attachOutput(&spec)
	}
	if how.Session != "" {
		return runStep(spec, how, asJSON)
	}
	signals, err := catch.Forwarded()
	if err != nil {
		return refuse(err, asJSON)
	}
	ctx, cancel := context.WithCancelCause(judge.WithNotice(context.Background(), noteCache))
	defer cancel(nil)
	if how.KeepWarm > 0 {
		ctx = keepwarm.For(ctx, how.KeepWarm)
	}
	// Signals wait in the catcher while the jail is built, but not for as long as a policy or a compiler may take.
	started := make(chan catch.Signaler, 1)
	forwarding := sync.OnceFunc(func() { go catch.Forward(signals.Next, started, cancel) })
	if spec.Policy != "" || spec.Block != "" || spec.Preset != "" {
		forwarding()
	}
	process, err := jail.Start(ctx, spec)
	if err != nil {
		signals.Stop()
		return report(jail.ResultOf(err), asJSON)
	}
	started <- process
	forwarding()
	announce(&spec, process.Ports())
	result, _ := process.Wait()
	signals.Stop() // from here on they end gojail, which may block on its reader
	_ = savePatch(how.Patch, &result)
	return report(result, asJSON)
}

// runStep is runSpec in a session. A step may also be only a patch or the end.
func runStep(spec jail.Spec, how *options.Single, asJSON bool) (exitCode int) {
	if len(spec.Command) > 0 || spec.Language != "" || spec.Diff {
		if spec.Language == "python" && isTerminal(0) { // the interpreter would wait for the end of it
			spec.Stdin = nil
		}
		spec.Terminal = false
		step := session.Step{Name: how.Session, Spec: spec, Idle: how.SessionIdle, AsJSON: asJSON}
		step.Started = func(ports map[int]int) { announce(&spec, ports) }
		result, err := step.Run()
		if err != nil {
			return report(result, asJSON)
		}
		if result.Value != "" && !asJSON {
			printText(result.Value + "\n")
		}
		if how.Patch != nil {
			how.Patch.Workdir = step.Dir
		}
		isSaved := savePatch(how.Patch, &result)
		if !isSaved && how.Close {
			result.Warnings = append(result.Warnings, "the session stays open, since its patch was not written")
		}
		if exitCode = tellNotes(&result, asJSON); !isSaved {
			return exitCode
		}
	}
	if how.Close {
		existed, err := session.Close(how.Session)
		if err != nil {
			return fail(err)
		} else if !existed && exitCode == 0 {
			tell(fmt.Sprintf("gojail: warning: there was no session %.100q to close\n", how.Session))
		}
	}
	return exitCode
}

// savePatch makes a failure to write the file the result's.
func savePatch(file *options.PatchFile, result *jail.Result) (isSaved bool) {
	if file == nil {
		return true
	}
	if result.Patches == nil { // and the result says why
		return false
	}
	err := file.Write(result.Patches)
	if err != nil {
		result.Status, result.ExitCode, result.Message = jail.StatusError, exitFailure, jail.ResultOf(err).Message
	}
	return err == nil
}

// announce says which of the host's ports gojail has chosen.
func announce(spec *jail.Spec, chosen map[int]int) {
	end := "\n"
	if spec.Terminal { // which is raw by now
		end = "\r\n"
	}
	for _, port := range spec.Ports {
		if port.Host == 0 && chosen != nil {
			address := net.JoinHostPort(cmp.Or(port.HostIP, "127.0.0.1"), strconv.Itoa(chosen[port.Jail]))
			tell(fmt.Sprintf("gojail: port %d is published at %s%s", port.Jail, address, end))
		}
	}
}
