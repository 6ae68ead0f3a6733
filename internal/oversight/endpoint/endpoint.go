// Package endpoint reaches a server that the user named by URL: a policy server or an upstream proxy.
package endpoint

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/url"
	"strconv"
	"strings"
)

// Endpoint is a server that the user named by URL.
type Endpoint struct {
	URL           url.URL // without its credentials, so fit to print
	Authorization string  // the credentials as a header's value, or empty
	address       string  // HOST:PORT
}

// Parse accepts http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH]. A password with no
// user is a bearer token. Errors quote no part of the URL, since any part of a mistyped
// one may be a secret.
func Parse(text string) (*Endpoint, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	// An @ further on means that a password's /, ? or # was taken for the end of the host.
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" ||
		strings.Contains(u.EscapedPath()+u.RawQuery+u.EscapedFragment(), "@") {
		return nil, errors.New("write the URL as http[s]://[USER:PASSWORD@]HOST[:PORT], " +
			"with any punctuation in the password percent-encoded")
	}
	port := u.Port()
	if u.Scheme == "https" {
		port = cmp.Or(port, "443")
	}
	port = cmp.Or(port, "80")
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return nil, errors.New("the URL's port must be from 1 to 65535")
	}
	endpoint := &Endpoint{URL: *u, address: strings.TrimSuffix(u.Host, ":"+u.Port()) + ":" + port}
	endpoint.URL.User = nil
	password, _ := u.User.Password()
	if u.User.Username() != "" {
		endpoint.Authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
	} else if password != "" {
		endpoint.Authorization = "Bearer " + password
	}
	return endpoint, nil
}
