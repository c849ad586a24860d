package proxy

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
)

// localDomains are those that nobody can register.
var localDomains = []string{"localhost", "local", "internal"}

// guardHosts refuses, on loopback, the host names that a web page could point at this
// machine (DNS rebinding). A server such as Ollama does that itself, but cannot once
// the proxy has replaced Host.
func (p *Proxy) guardHosts(next http.Handler, listen net.Addr) http.Handler {
	if address, ok := listen.(*net.TCPAddr); !ok || !address.IP.IsLoopback() || slices.Contains(p.config.AllowedHosts, "*") {
		return next
	}
	machine, _ := os.Hostname() // without one, only that name is refused
	allowed := append([]string{machine}, p.config.AllowedHosts...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := strings.ToLower(strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), "."))
		if isLocal(host) || slices.ContainsFunc(allowed, func(name string) bool { return strings.EqualFold(name, host) }) {
			next.ServeHTTP(w, r)
			return
		}
		p.refused("proxy_foreign_host")
		writeError(w, http.StatusForbidden, "it listens on loopback, and the Host header is no local name; --allow-host admits another")
	})
}

func isLocal(host string) bool {
	ip, err := netip.ParseAddr(host)
	if err == nil {
		return ip.IsLoopback() || ip.IsPrivate() || ip.IsUnspecified()
	}
	return host == "" || slices.ContainsFunc(localDomains, func(domain string) bool { return strings.HasSuffix("."+host, "."+domain) })
}
