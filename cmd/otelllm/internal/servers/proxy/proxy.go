// Package proxy traces an unchanged LLM server: it is package llmhttp around a
// reverse proxy.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/llmhttp"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// A reply has no deadline: a generation can rightly take an hour.
const (
	headerTimeout = time.Minute
	// idleTimeout is above that of common load balancers, so that they close first.
	idleTimeout = 11 * time.Minute
)

// indexBytes holds the prompts of some ten million tokens, within the proxy's bound on memory.
const indexBytes = 32 << 20

// Config describes a proxy.
type Config struct {
	Upstream *url.URL
	// These name the headers that give a request's tenant and its session, if any.
	TenantHeader, SessionHeader string
	// ServeMetrics answers GET /metrics with the proxy's, in place of the upstream's.
	ServeMetrics bool
	// AllowedHosts are served on loopback, besides the local names. "*" is any.
	AllowedHosts []string
	// MaxRequests is how many may be in flight.
	MaxRequests int
	// DrainTimeout is how long they have to end, once the proxy is told to stop.
	DrainTimeout time.Duration
	ErrorLog     *log.Logger
}

// MemoryLimit is a soft limit for the Go runtime, above what such a proxy can have
// in use. Without one, garbage would double that.
func (c Config) MemoryLimit() int64 {
	const fixed, perRequest = 60 << 20, 120 << 10
	return fixed + perRequest*int64(max(c.MaxRequests, 2048))
}

// A Proxy is the handler that forwards and reports.
type Proxy struct {
	config   Config
	tel      *setup.Telemetry
	traced   http.Handler
	inFlight *semaphore.Weighted
	// hosts are the names that are served besides the local ones.
	hosts []string
}

// New returns a proxy that reports to tel.
func New(c Config, tel *setup.Telemetry) *Proxy {
	forwarder := forward(c.Upstream, c.ErrorLog)
	slots := &llamaSlots{upstream: c.Upstream, transport: forwarder.Transport}
	forwarder.ModifyResponse = slots.sawReply

	index := otelllm.WithPromptIndex(indexBytes)
	newEngine := func(model string) *otelllm.Engine { return tel.Engine(otelllm.EngineInfo{Model: model}, index) }
	traced := llmhttp.Options{TenantHeader: c.TenantHeader, SessionHeader: c.SessionHeader, Slots: slots.total}.HandlerByModel(forwarder, newEngine)
	return &Proxy{config: c, tel: tel, traced: traced, inFlight: semaphore.NewWeighted(int64(c.MaxRequests)), hosts: []string{anyHost}}
}

// ServeHTTP uses no ServeMux, which would redirect paths that must pass as sent.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case !admits(p.hosts, r.Host):
		p.tel.Dropped("proxy_foreign_host", 1)
		writeError(w, http.StatusForbidden, "it listens on loopback, and the Host header is no local name; --allow-host admits another")
	case p.config.ServeMetrics && r.URL.Path == "/metrics" && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		p.tel.MetricsHandler().ServeHTTP(w, r)
	case !p.inFlight.TryAcquire(1): // Each request in flight holds buffers and goroutines.
		p.tel.Dropped("proxy_request_limit", 1)
		w.Header().Set("Retry-After", "1")
		w.Header().Set("Connection", "close")
		writeError(w, http.StatusServiceUnavailable, fmt.Sprintf("%d requests are in flight, which is --max-requests", p.config.MaxRequests))
	default:
		defer p.inFlight.Release(1)
		p.traced.ServeHTTP(w, r)
	}
}

// Serve takes requests until ctx is done, and then waits for those in flight, up
// to the drain timeout. It leaves the rest open: to close them would count them as
// aborted by their clients, where the telemetry's shutdown has them abandoned.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) error {
	p.hosts = hostsAt(listener.Addr(), p.config.AllowedHosts)
	server := &http.Server{
		Handler:           p,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          p.config.ErrorLog,
		ConnState:         trackPhase,
		ConnContext:       func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
	}
	// There may be as many idle connections as requests.
	listener = &limitedListener{Listener: listener, open: make(chan struct{}, 2*p.config.MaxRequests), tel: p.tel}
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.config.DrainTimeout)
	defer cancel()
	if err := server.Shutdown(drain); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	server.ErrorLog.Printf("cutting off the requests still open after %v; --drain-timeout gives them longer", p.config.DrainTimeout)
	return nil
}

const anyHost = "*"

// hostsAt returns the names that are served at an address, besides the local ones. On loopback,
// others could be a web page's that points at this machine (DNS rebinding). A server such as
// Ollama refuses those itself, but cannot once the proxy has replaced Host.
func hostsAt(listen net.Addr, allowed []string) []string {
	if address, ok := listen.(*net.TCPAddr); !ok || !address.IP.IsLoopback() {
		return []string{anyHost}
	}
	machine, _ := os.Hostname() // without one, only that name is refused
	return append([]string{machine}, allowed...)
}

// localName matches the domains that nobody can register.
var localName = regexp.MustCompile(`(?i)^$|(^|\.)(localhost|local|internal)$`)

func admits(names []string, hostAndPort string) bool {
	host := strings.TrimSuffix((&url.URL{Host: hostAndPort}).Hostname(), ".")
	ip, _ := netip.ParseAddr(host) // a name is no kind of address
	return slices.ContainsFunc(names, func(name string) bool { return name == anyHost || strings.EqualFold(name, host) }) ||
		ip.IsLoopback() || ip.IsPrivate() || ip.IsUnspecified() || localName.MatchString(host)
}
