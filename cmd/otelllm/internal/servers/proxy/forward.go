package proxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

const (
	maxIdleConns = 1024
	// llama.cpp and uvicorn close a connection that has idled for 5 s. A POST
	// sent into that close cannot be retried, so the proxy closes first.
	idleConnTimeout = 3 * time.Second
)

// ParseUpstream reads a server's address. The scheme defaults to http.
func ParseUpstream(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	// The address is not echoed, since it may hold a key.
	u, err := url.Parse(address)
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return nil, errors.New("want an http or https URL, such as http://127.0.0.1:11434")
	case u.User != nil, u.RawQuery != "":
		return nil, errors.New("the URL cannot hold credentials or a query; those that clients send are passed on")
	}
	return u, nil
}

// Loops reports whether upstream is the proxy's own address, however it is spelled.
func Loops(upstream *url.URL, own net.Addr) bool {
	listen, ok := own.(*net.TCPAddr)
	if !ok || upstream.Port() != strconv.Itoa(listen.Port) {
		return false
	}
	target, err := net.ResolveTCPAddr("tcp", upstream.Host)
	if err != nil {
		return false // the name may exist by the first request
	}
	local := func(ip net.IP) bool { return ip.IsLoopback() || ip.IsUnspecified() }
	wildcard := target.IP.IsUnspecified() || listen.IP.IsUnspecified()
	return target.IP.Equal(listen.IP) || wildcard && local(target.IP) && local(listen.IP)
}

// forward returns the handler that passes requests to upstream.
func forward(upstream *url.URL, errorLog *log.Logger) *httputil.ReverseProxy {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableCompression = true // or it would ask for gzip and undo it
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = maxIdleConns, maxIdleConns
	transport.IdleConnTimeout = idleConnTimeout

	return &httputil.ReverseProxy{
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      errorLog,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.RawQuery = r.In.URL.RawQuery // as sent, even if Go cannot parse it
			r.SetURL(upstream)
			r.Out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
			r.SetXForwarded()
			passTrace(r.Out)
			if r.Out.ContentLength > 0 {
				// net/http closes a request's body when the reply starts. A transport
				// that only then looked for the body's end would break the reply off.
				r.Out.Body = io.NopCloser(io.LimitReader(r.Out.Body, r.Out.ContentLength))
			}
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			switch {
			case hasStalled(r):
				writeError(w, http.StatusRequestTimeout, fmt.Sprintf("nothing of the request's body came for %v", stallTimeout))
			case r.Context().Err() == nil: // or else the client left
				message := fmt.Sprintf("no reply from the upstream %s: %v", upstream, err)
				errorLog.Print(message)
				writeError(w, http.StatusBadGateway, message)
			}
		},
	}
}

// passTrace makes the request's span, if it has one, the upstream's parent.
func passTrace(r *http.Request) {
	if trace.SpanContextFromContext(r.Context()).IsValid() {
		// A tracestate that came with a bad traceparent must not go on.
		r.Header.Del("Tracestate")
		propagation.TraceContext{}.Inject(r.Context(), propagation.HeaderCarrier(r.Header))
	}
}

// writeError answers in the form that OpenAI's clients show to their user.
func writeError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	kind := strings.ReplaceAll(strings.ToLower(http.StatusText(status)), " ", "_")
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(map[string]any{ // fails only if the client has left
		"error": map[string]any{"message": "otelllm proxy: " + message, "type": kind, "code": status},
	})
}
