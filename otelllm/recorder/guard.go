package recorder

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/otelllm/otelllm-go/internal/recorderwire"
)

const allowRemote = "; to allow that, start the process with --recorder-remote, or in Go set recorder.Options.Remote"

// refusal returns why a request may not read the recorder, if it may not.
func (r *Recorder) refusal(req *http.Request) error {
	peer, _ := netip.ParseAddrPort(req.RemoteAddr)
	switch {
	case fromAnotherOrigin(req):
		return errors.New("the recorder is not served to a web page of another origin")
	case !r.remote && !peer.Addr().IsLoopback():
		return errors.New("the recorder is not served to other machines" + allowRemote)
	case !r.remote && forwarded(req):
		return errors.New("the recorder is not served through a proxy" + allowRemote)
	case !r.servesHost(req):
		return errors.New("the recorder is not served under this host name; use 127.0.0.1 or, where other machines are served, any IP address")
	}
	return nil
}

func fromAnotherOrigin(req *http.Request) bool {
	site, origin := req.Header.Get("Sec-Fetch-Site"), req.Header.Get("Origin")
	return site != "" && site != "none" && site != "same-origin" ||
		origin != "" && origin != "http://"+req.Host && origin != "https://"+req.Host
}

var forwardingHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"}

// forwarded reports whether a local proxy may have sent the request for someone else.
// By default nginx adds no such header, but most of its releases speak HTTP/1.0.
func forwarded(req *http.Request) bool {
	return !req.ProtoAtLeast(1, 1) || slices.ContainsFunc(forwardingHeaders, func(name string) bool { return req.Header[name] != nil })
}

// servesHost guards against DNS rebinding, in which a web page points its own name
// at this machine, and so is of the same origin.
func (r *Recorder) servesHost(req *http.Request) bool {
	host := (&url.URL{Host: req.Host}).Hostname()
	if ip, err := netip.ParseAddr(host); err == nil {
		return r.remote || ip.IsLoopback() || ip.IsUnspecified()
	}
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost") || r.remote && req.Header[recorderwire.NoBrowserHeader] != nil
}
