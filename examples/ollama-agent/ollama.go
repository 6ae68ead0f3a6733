package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const maxReply = 16 << 20

// errCutOff means that the model was stopped at num_predict or at the end of its context.
var errCutOff = errors.New("the reply was cut off at the model's length limit")

type message struct {
	Role    string `json:"role"` // system, user or assistant
	Content string `json:"content"`
}

// An ollama is one model on one server.
type ollama struct{ url, model string }

// chat returns the model's next message. The server keeps no history, so each call sends all of it.
func (o ollama) chat(ctx context.Context, history []message) (message, error) {
	body, err := json.Marshal(map[string]any{"model": o.model, "messages": history, "stream": false})
	if err != nil {
		return message{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimRight(o.url, "/")+"/api/chat",
		bytes.NewReader(body))
	if err != nil {
		return message{}, fmt.Errorf("-url must be such as %s: %w", defaultURL, err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return message{}, fmt.Errorf("cannot reach Ollama: %w; start it with `ollama serve`, or give -url", err)
	}
	defer response.Body.Close()
	var reply struct {
		Message message `json:"message"`
		Done    bool    `json:"done"`
		Reason  string  `json:"done_reason"`
		Error   string  `json:"error"`
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(&reply)
	switch {
	case reply.Error != "":
		return message{}, fmt.Errorf("the server answered %s: %s", response.Status, reply.Error)
	case err != nil || response.StatusCode != http.StatusOK || !reply.Done:
		return message{}, fmt.Errorf("the server's answer (%s) is not a whole chat reply of at most 16 MiB: check that -url is Ollama's", response.Status)
	case reply.Reason == "length": // "done" all the same
		return message{}, errCutOff
	}
	return reply.Message, nil
}
