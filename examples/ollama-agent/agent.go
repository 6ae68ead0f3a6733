package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gojail/gojail/jail"
)

const instructions = "Solve the task with one Python program, in a fenced code block, that prints the answer. " +
	"It runs in a jail with no network, where only /tmp is writable."

// maxFeedback is how much of the end of a stream the model sees.
const maxFeedback = 2000

type agent struct {
	model    ollama
	walls    jail.Spec
	attempts int
	progress io.Writer
}

// solve returns the output of the first of the model's programs to succeed.
func (a agent) solve(ctx context.Context, task string) (string, error) {
	history := []message{{"system", instructions}, {"user", task}}
	for attempt := 1; attempt <= a.attempts; attempt++ {
		reply, err := a.model.chat(ctx, history)
		if errors.Is(err, errCutOff) { // half a program may well run, and print a wrong answer
			fmt.Fprintf(a.progress, "attempt %d: %v; if that recurs, raise num_predict or num_ctx\n", attempt, err)
			history = append(history, message{"user", "Your reply was cut off. Reply with only a short program."})
			continue
		}
		if err != nil {
			return "", err
		}
		result, err := a.run(ctx, reply.Content)
		if err != nil {
			return "", err
		}
		if result.Status == jail.StatusExited && result.ExitCode == 0 {
			if result.StdoutTruncated {
				fmt.Fprintln(a.progress, "the program printed more than was kept")
			}
			return result.Stdout, nil
		}
		failure := describe(result)
		fmt.Fprintf(a.progress, "attempt %d: %s\n", attempt, inert(failure))
		history = append(history, reply, message{"user", failure + "\nReply with the whole program, corrected."})
	}
	return "", fmt.Errorf("no program succeeded in %d attempts: raise -attempts, or try another -model", a.attempts)
}

// run returns an error only for what the model cannot put right.
func (a agent) run(ctx context.Context, reply string) (jail.Result, error) {
	spec := a.walls
	var err error
	if spec.Code, spec.Language, err = jail.ExtractCode(reply, "python"); err != nil {
		return jail.ResultOf(err), nil
	}
	result, err := jail.Run(ctx, spec)
	if setup, ok := errors.AsType[*jail.SetupError](err); ok {
		err = fmt.Errorf("%w\n%s", err, strings.Join(setup.Hints, "\n"))
	}
	return result, err
}

func describe(result jail.Result) string {
	text := fmt.Sprintf("That failed: %s, exit code %d.\n", result.Status, result.ExitCode)
	for _, part := range [][2]string{
		{"reason", result.Message}, {"stdout", result.Stdout}, {"stderr", result.Stderr},
		{"hints", strings.Join(result.Hints, "\n")},
	} {
		if content := strings.TrimSpace(part[1]); content != "" {
			text += part[0] + ":\n" + content[max(len(content)-maxFeedback, 0):] + "\n"
		}
	}
	return text
}
