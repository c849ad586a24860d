package llmhttp_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/otelllm/llmhttp"
)

func TestEveryIDThatTheClientKnowsIsKept(t *testing.T) {
	const long, short = "chatcmpl-0123456789", "chatcmpl-286"
	named := func(id string) string { return `{"id":"` + id + `",` + token[1:] }
	for _, c := range []struct {
		name, sent, request string
		handler             http.HandlerFunc
		id                  string // its start, as for the aliases
		aliases             []string
	}{
		{"the client's comes first", "mine", question, answer(200, named(long)), "mine", []string{long}},
		{"then the reply's", "", question, answer(200, named(long)), long, []string{"req-"}},
		{"unless it may not be unique", "", question, stream(named(short), named(short)), "req-", []string{short}},
		{"one after the first output", "", question, stream(token, named(long)), long, []string{"req-"}},
		{"the header of a refusal", "", question, answer(429, "{}", "X-Request-Id", "theirs"), "req-", []string{"theirs"}},
		{"an echo", "mine", question, answer(200, "{}", "X-Request-Id", "mine"), "mine", nil},
		{"of n sequences", "", `{"n":2}`, stream(named(short)), "req-", []string{short}},
	} {
		rig := newRig(t)
		request := httptest.NewRequest(http.MethodPost, chatPath, strings.NewReader(c.request))
		request.Header.Set("X-Request-Id", c.sent)
		llmhttp.Handler(c.handler, rig.engine("m")).ServeHTTP(httptest.NewRecorder(), request)
		got := slices.Concat(rig.parents, rig.requests)[0]
		if !slices.EqualFunc(append([]string{got.ID}, got.Aliases...), append([]string{c.id}, c.aliases...), strings.HasPrefix) {
			t.Errorf("%s: got %q and %q, want %q and %q", c.name, got.ID, got.Aliases, c.id, c.aliases)
		}
	}
}
