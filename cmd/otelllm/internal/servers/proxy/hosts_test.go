package proxy

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestForeignHostsAreRefusedOnLoopback(t *testing.T) {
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
		p := &Proxy{config: Config{AllowedHosts: []string{c.allowed}}, refused: func(string) {}}
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/api/tags", nil)
		r.Host = c.host
		p.guardHosts(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), &net.TCPAddr{IP: c.listen}).ServeHTTP(w, r)
		if w.Code != c.want {
			t.Errorf("%+v: got status %d", c, w.Code)
		}
	}
}
