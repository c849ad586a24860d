// Package credential tells the HTTP headers whose values must never be recorded.
package credential

import "regexp"

var header = regexp.MustCompile(
	`(?i)authoriz|authentic|auth$|cookie|key|token|secret|passw|credential|session|signature|jwt|assertion|bearer|oidc-data`)

// InHeader reports whether a header of this name may carry a credential.
func InHeader(name string) bool { return header.MatchString(name) }
