package sources

import (
	"errors"
	"net/url"
	"strings"
)

// ParseURL reads an HTTP address, which may lack its scheme. Its error gives the
// example and never the address, since that may hold a password.
func ParseURL(address, example string) (*url.URL, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "http://" + address
	}
	switch u, err := url.Parse(address); {
	case strings.Contains(address, "@") && (err != nil || u.User == nil || strings.Contains(u.Path+u.Fragment, "@")):
		// The rest of a password may have been taken for the host or the path, which are printed.
		return nil, errors.New("the address is not a URL; in a password, write / ? # and % as %2F %3F %23 and %25")
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("the address is not a URL such as " + example)
	default:
		return u, nil
	}
}
