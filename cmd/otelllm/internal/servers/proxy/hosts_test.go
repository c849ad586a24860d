package proxy

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestForeignHostsAreRefusedOnLoopback(t *testing.T) {
	rig := newRig(t, func(http.ResponseWriter, *http.Request) {})
	p := New(rig.config(), rig.tel)
	loopback, all := net.IPv4(127, 0, 0, 1), net.IPv4zero
	for _, c := range []struct {
		listen        net.IP
		allowed, host string
		want          int
	}{
		{loopback, "", "page.example:8400", http.StatusForbidden},
		{net.IPv6loopback, "", "localhost.page.example", http.StatusForbidden},
		{loopback, "", "127.0.0.1.page.example", http.StatusForbidden},
		{loopback, "", "wiki:8400", http.StatusForbidden},
		{loopback, "llm.example", "page.example", http.StatusForbidden},
		{loopback, "", "LocalHost.:8400", http.StatusOK},
		{loopback, "", "[::1]:8400", http.StatusOK},
		{loopback, "", "host.docker.internal:8400", http.StatusOK},
		{loopback, "LLM.example", "llm.example:443", http.StatusOK},
		{loopback, "*", "page.example", http.StatusOK},
		{all, "", "page.example", http.StatusOK},
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/api/tags", nil)
		r.Host, p.hosts = c.host, hostsAt(&net.TCPAddr{IP: c.listen}, []string{c.allowed})
		p.ServeHTTP(w, r)
		if w.Code != c.want {
			t.Errorf("%+v: got status %d", c, w.Code)
		}
	}
}
