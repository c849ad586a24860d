package llmhttp

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode"

	"github.com/otelllm/otelllm-go/internal/text/credential"
)

// maxTenant is the length in bytes of the longest tenant that is recorded as sent.
const maxTenant = 128

// credentialValue has HTTP's schemes, the prefixes of well-known API keys, and that
// of a JSON Web Token.
var credentialValue = regexp.MustCompile(`^((?i:bearer|basic) |sk-|sk_|gsk_|hf_|eyJ)`)

// A tenantHeader finds a request's tenant.
type tenantHeader struct {
	name         string
	isCredential bool
}

func newTenantHeader(name string) tenantHeader {
	return tenantHeader{http.CanonicalHeaderKey(name), credential.InHeader(name)}
}

// of returns r's tenant, or "" if it has none.
func (h tenantHeader) of(r *http.Request) string {
	value := r.Header.Get(h.name)
	if h.name == "Host" { // net/http keeps it apart
		value = r.Host
	}
	if value == "" {
		return ""
	}
	unfit := func(r rune) bool { return r == unicode.ReplacementChar || !unicode.IsPrint(r) }
	if h.isCredential || len(value) > maxTenant || strings.ContainsFunc(value, unfit) || credentialValue.MatchString(value) {
		// Unsalted, so that replicas agree and an operator can tell whose key it is.
		sum := sha256.Sum256([]byte(value))
		return fmt.Sprintf("sha256:%x", sum[:6])
	}
	return value
}
