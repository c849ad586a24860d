package analysis

import (
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/spans"
)

func TestAnyIDFindsARequest(t *testing.T) {
	var requests []*spans.Request
	add := func(id string) *spans.Request {
		r := queued(1, 1)
		r.ID, requests = id, append(requests, r)
		return r
	}
	add("r120").Aliases = []string{"chatcmpl-286"}
	add("r1").Span.TraceID = [16]byte{14: 0x0a, 15: 0xbc}
	add("r1-0")
	add("cmpl-7f3a-0")
	add("cmpl-7f3a-1")
	add("chatcmpl-mine-9c1d02ab")
	add("0_pair").ParentID = "pair"
	add("1_pair").ParentID = "pair"
	add("a.c").Ended = at(9)
	add("open").Outcome = ""
	run := runOf(requests)
	for id, want := range map[string]string{
		"r120": "r120", " r120\n": "r120", "chatcmpl-286": "r120", "r1": "r1", "ABC": "r1", "pair": "0_pair 1_pair", "open": "open",
		"cmpl-7f3a": "cmpl-7f3a-0 cmpl-7f3a-1", "7f3a": "cmpl-7f3a-0 cmpl-7f3a-1", "chatcmpl-mine": "chatcmpl-mine-9c1d02ab",
		"mine": "chatcmpl-mine-9c1d02ab", "slowest": "a.c",
		"r12": "", "120": "", "chatcmpl-28": "", "cmpl-7f3": "", "cmpl": "", "a.": "", "r.": "", "000": "", " ": "", "\xff": "",
	} {
		var got []string
		found, err := Find([]*Run{run}, id)
		for _, narrowed := range found {
			for _, r := range narrowed.All() {
				got = append(got, r.ID)
			}
		}
		if strings.Join(got, " ") != want || (err != nil) != (want == "") {
			t.Errorf("%q finds %q, with error %v; want %q", id, got, err, want)
		}
	}
}
