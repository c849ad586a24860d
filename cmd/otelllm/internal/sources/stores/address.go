package stores

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
)

// An address or a header may hold a password, so no error here quotes either.

var (
	// tracePath cuts the path of a trace in three: where the store is mounted, the route
	// of its API (empty for the page that a browser shows), and the trace's id.
	tracePath = regexp.MustCompile(`^(.*?)(?:/trace|(/api/(?:v\d+/)?traces))/([^/]*)/?$`)
	// page is what an address has after the store's own path when it is copied from a browser.
	page    = regexp.MustCompile(`(/search|/api(/search|/traces|/services)?)?/*$`)
	traceID = regexp.MustCompile(`^[0-9a-fA-F]{1,32}$`)
)

// IsTrace reports whether an argument is the address of a trace. Browsers hide the
// scheme, so one with a port needs none, unless a file has that name.
func IsTrace(arg string) bool {
	place, _, _ := strings.Cut(strings.TrimSpace(arg), "?")
	host, _, _ := strings.Cut(place, "/")
	_, err := os.Stat(arg)
	return err != nil && len(host) > len("C:") && strings.Contains(host, ":") && tracePath.MatchString(place)
}

// Open returns the store at an address, which may be that of one trace. Only then
// may the kind be empty. Each header is "Name: value".
func Open(kind Kind, address string, headers []string) (*Store, error) {
	header, err := parseHeaders(headers)
	if err != nil {
		return nil, err
	}
	u, err := sources.ParseURL(address, "http://localhost:16686")
	if err != nil {
		return nil, err
	}
	password, _ := u.User.Password()
	if u.User != nil && header.Get("Authorization") == "" {
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
	}
	s, root := &Store{kind: kind, services: u.Query()["service"]}, page.ReplaceAllString(u.Path, "")
	if parts := tracePath.FindStringSubmatch(u.Path); parts != nil {
		if root, s.traceAPI, s.Trace = parts[1], parts[2], parts[3]; !traceID.MatchString(s.Trace) {
			return nil, fmt.Errorf("the address ends in %q, which is no trace id", s.Trace)
		}
	}
	s.client = newClient(&url.URL{Scheme: u.Scheme, Host: u.Host, Path: root}, header, u.User.Username(), password)
	return s, nil
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if value == "" || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New("--header must be one line, in quotes: 'Name: value'")
		}
		header.Add(name, value)
	}
	return header, nil
}
