package proxy

import (
	"net"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
)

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
