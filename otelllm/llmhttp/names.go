package llmhttp

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode"
)

// maxName is the length in bytes of the longest name that is recorded as sent.
const maxName = 128

// credentialValue has HTTP's schemes, the prefixes of well-known API keys, and that
// of a JSON Web Token.
var credentialValue = regexp.MustCompile(`^((?i:bearer|basic) |sk-|sk_|gsk_|hf_|eyJ)`)

// credentialHeader matches the names of headers whose values must never be recorded.
var credentialHeader = regexp.MustCompile(
	`(?i)authoriz|authentic|auth$|cookie|key|token|secret|passw|credential|session|signature|jwt|assertion|bearer|oidc-data`)

// A nameHeader finds a request's tenant or session.
type nameHeader struct {
	name         string
	isCredential bool
}

// of returns the name in r, or "" if it has none.
func (h nameHeader) of(r *http.Request) string {
	value := r.Header.Get(h.name)
	if strings.EqualFold(h.name, "Host") { // net/http keeps it apart
		value = r.Host
	}
	unfit := func(r rune) bool { return r == unicode.ReplacementChar || !unicode.IsPrint(r) }
	if h.isCredential && value != "" || len(value) > maxName || strings.ContainsFunc(value, unfit) || credentialValue.MatchString(value) {
		// Unsalted, so that replicas agree and an operator can tell whose key it is.
		sum := sha256.Sum256([]byte(value))
		return fmt.Sprintf("sha256:%x", sum[:6])
	}
	return value
}
