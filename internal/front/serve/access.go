package serve

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Access says who may use a server.
type Access struct {
	Token   string   // none if empty
	Origins []string // the web pages that may call
}

// Listen refuses what would open the server to more than was meant.
func (a *Access) Listen(address string) (net.Listener, error) {
	if err := a.checkOrigins(); err != nil {
		return nil, err
	}
	if _, err := strconv.Atoi(address); err == nil {
		address = "127.0.0.1:" + address
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w; write it as 127.0.0.1:8080", err)
	}
	if !resolved.IP.IsLoopback() && a.Token == "" {
		return nil, fmt.Errorf("--listen %s lets other machines run code here: add --token-file FILE, or listen on 127.0.0.1", address)
	}
	network := "tcp"
	if resolved.IP.To4() != nil { // or 0.0.0.0 would take IPv6 too
		network = "tcp4"
	}
	listener, err := net.ListenTCP(network, resolved)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}

func (a *Access) checkOrigins() error {
	for i, origin := range a.Origins {
		a.Origins[i] = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(origin)), "/")
		page, err := url.Parse(a.Origins[i])
		switch {
		case origin == "*" && a.Token == "":
			return errors.New("--allow-origin * lets any web page run code here: name the origin, or add --token-file FILE")
		case origin != "*" && (err != nil || page.Host == "" || page.Scheme+"://"+page.Host != a.Origins[i] || strings.Contains(origin, "*")):
			return fmt.Errorf("--allow-origin %.100q is not an origin: write it as https://example.org", origin)
		}
	}
	return nil
}

// admit keeps out web pages, which can call a loopback address, or have a name of their own lead to one.
func (a *Access) admit(w http.ResponseWriter, r *http.Request) (status int, _ error) {
	if a.Token == "" && !isLoopback(r.Host) {
		return http.StatusForbidden, errors.New("without --token-file, the Host must be localhost or a loopback address")
	}
	if origins := r.Header.Values("Origin"); len(origins) > 0 {
		if len(origins) > 1 || !slices.Contains(a.Origins, origins[0]) && !slices.Contains(a.Origins, "*") {
			return http.StatusForbidden, errors.New("a web page may call only if --allow-origin names its Origin")
		}
		w.Header().Set("Access-Control-Allow-Origin", origins[0])
		w.Header().Set("Access-Control-Allow-Methods", "GET, POST")
		w.Header().Set("Access-Control-Allow-Headers", "Authorization, Content-Type")
		w.Header().Set("Vary", "Origin")
	}
	if a.Token != "" && r.Method != http.MethodOptions && !a.isToken(r) { // a browser asks first, and without one
		w.Header().Set("WWW-Authenticate", "Bearer")
		return http.StatusUnauthorized, errors.New("give the token of --token-file, as Bearer or as the password of Basic")
	}
	return 0, nil
}

func isLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return strings.EqualFold(name, "localhost") || net.ParseIP(name).IsLoopback()
}

func (a *Access) isToken(r *http.Request) bool {
	_, password, _ := r.BasicAuth()
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		bearer = ""
	}
	given, own := sha256.Sum256([]byte(cmp.Or(password, strings.TrimSpace(bearer)))), sha256.Sum256([]byte(a.Token))
	return subtle.ConstantTimeCompare(given[:], own[:]) == 1
}
