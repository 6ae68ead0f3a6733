//go:build !lean

package egress

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
)

// swapSecrets puts values in the place of their placeholders, in the header of a request that is about to be sent.
func (e *exchange) swapSecrets(header http.Header) {
	var sent []string
	for _, s := range e.rules.secrets {
		isDue := e.isVerified && anyMatches(s.hosts, e.to)
		isInHeader := false
		for _, fields := range header {
			for i, field := range fields {
				swapped := s.swap(field)
				if isInHeader = isInHeader || swapped != field; isDue {
					fields[i] = swapped
				}
			}
		}
		switch {
		case isInHeader && isDue:
			sent = append(sent, s.name)
		case isInHeader || strings.Contains(e.request.RequestURI, s.placeholder):
			e.asked.advice = fmt.Sprintf("%s got the placeholder of %s, and not its value: that goes only in headers, "+
				"over https://, to %s", e.to, s.name, strings.Join(spell(s.hosts), ", "))
		}
	}
	e.asked.secrets = strings.Join(sent, ",")
}

func (s secret) swap(field string) string {
	scheme, encoded, _ := strings.Cut(field, " ")
	if strings.EqualFold(scheme, "Basic") {
		pair, err := base64.RawStdEncoding.DecodeString(strings.Trim(encoded, " ="))
		if swapped := strings.ReplaceAll(string(pair), s.placeholder, s.value); err == nil && swapped != string(pair) {
			return scheme + " " + base64.StdEncoding.EncodeToString([]byte(swapped))
		}
	}
	return strings.ReplaceAll(field, s.placeholder, s.value)
}
