package process

import (
	"net"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/remote"
	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/otelllm/recorder"
)

// patience is how long a process may take to answer, after which it is likely to be stopped.
const patience = 10 * time.Second

var (
	address = regexp.MustCompile(`^(?i)https?://|^([^/]*@)?([\w.-]*|\[[[:xdigit:]:.]+\]):\d{2,5}(/|$)`)
	route   = regexp.MustCompile(`(/metrics|/healthz|` + recorder.Path + `)?/*$`)
)

// IsAddress reports whether an argument names a process and not a file.
func IsAddress(arg string) bool {
	_, err := os.Lstat(arg)
	return err != nil && address.MatchString(strings.TrimSpace(arg))
}

// At returns the process at an address, which may lack its scheme, and may end in
// any of the routes that the process serves.
func At(address string) (*Process, error) {
	server, err := remote.At(address, patience, recorderwire.NoBrowserHeader+": 1")
	if err != nil {
		return nil, err
	}
	root := server.Root
	// A listener's own address may leave the host open.
	if root.Hostname() == "" || net.ParseIP(root.Hostname()).IsUnspecified() {
		root.Host = strings.TrimSuffix(net.JoinHostPort("127.0.0.1", root.Port()), ":")
	}
	root.Path = route.ReplaceAllString(root.Path, "")
	return &Process{server}, nil
}
