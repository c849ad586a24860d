package process

import (
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/otelllm/recorder"
)

var (
	withScheme  = regexp.MustCompile(`^(?i)https?://`)
	hostAndPort = regexp.MustCompile(`^([^/]*@)?([\w.-]*|\[[[:xdigit:]:.]+\]):\d{2,5}(/|$)`)
)

// IsAddress reports whether an argument names a process and not a file.
func IsAddress(arg string) bool {
	if _, err := os.Lstat(arg); err == nil {
		return false
	}
	arg = strings.TrimSpace(arg)
	return withScheme.MatchString(arg) || hostAndPort.MatchString(arg)
}

// At returns the process at an address, which may lack its scheme, and may end in
// any of the routes that the process serves.
func At(address string) (*Process, error) {
	u, err := sources.ParseURL(address, "http://127.0.0.1:9464")
	if err != nil {
		return nil, err
	}
	// A listener's own address may leave the host open.
	if u.Hostname() == "" || net.ParseIP(u.Hostname()).IsUnspecified() {
		u.Host = strings.TrimSuffix(net.JoinHostPort("127.0.0.1", u.Port()), ":")
	}
	base := strings.TrimRight(u.Path, "/")
	for _, route := range []string{"/metrics", "/healthz", recorder.Path} {
		base = strings.TrimSuffix(base, route)
	}
	u.Path, u.RawPath, u.Fragment = base+recorder.Path, "", ""
	return &Process{url: *u, name: (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: base}).String()}, nil
}
