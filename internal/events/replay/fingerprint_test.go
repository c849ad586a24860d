package replay

import (
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/spans"
)

func TestAWrongFingerprintCostsOnlyItself(t *testing.T) {
	for fingerprint, isUsed := range map[string]bool{
		`[["ab",8]]`: true, `[["not hex",4],[17,4]]`: true, `[` + strings.Repeat(`["a",1],`, 100_000) + `["a",1]]`: true,
		`null`: false, `[]`: false, `"text"`: false, `7`: false, `{"a":1}`: false, `[["ab"]]`: false, `[["ab","8"]]`: false,
		`[["ab",-8]]`: false, `[["ab",1e300]]`: false, `[["ab",NaN]]`: false, `[["ab",300000]]`: false,
	} {
		got := replayLines(t, `{"type":"engine","model":"m"}`,
			`{"type":"arrive","t":1,"id":"a","fingerprint":`+fingerprint+`,"prompt_tokens":200000}`,
			`{"type":"step","t_start":1,"t_end":2,"requests":[{"id":"a","scheduled":8,"cached":0,"new":1,"finish":"stop"}]}`)
		if r := got.requests["a"]; r == nil || r.Outcome != spans.Stop || r.PromptTokens.Value != 200_000 || r.Cache.MissedTokens.Known != isUsed {
			t.Errorf("%.40s gave %+v", fingerprint, r)
		}
	}
}
