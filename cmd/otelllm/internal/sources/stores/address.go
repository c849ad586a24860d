package stores

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/remote"
	"github.com/otelllm/otelllm-go/internal/tracefile"
)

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
	server, err := remote.At(address, time.Minute, headers...)
	if err != nil {
		return nil, err
	}
	s := &Store{Server: server, kind: kind, traceRoutes: []string{"/api/traces", "/api/v3/traces"}, traces: map[string][]tracefile.Entry{}}
	if kind == Tempo { // Its older route refuses a large trace, of which the newer sends a part.
		s.traceRoutes = []string{"/api/v2/traces", "/api/traces"}
	}
	parts := tracePath.FindStringSubmatch(s.Root.Path)
	if parts == nil {
		s.Root.Path = page.ReplaceAllString(s.Root.Path, "")
		return s, nil
	}
	if !traceID.MatchString(parts[3]) {
		return nil, fmt.Errorf("the address ends in %q, which is no trace id", parts[3])
	}
	if parts[2] != "" {
		s.traceRoutes = parts[2:3]
	}
	s.Root.Path, s.Trace = parts[1], parts[3]
	return s, nil
}
