package whatif

import (
	"maps"
	"strings"
	"testing"
)

func TestParseChanges(t *testing.T) {
	got, err := ParseChanges([]string{"--Max-Num-Seqs = 12", "load=1.5", "load=1.5x", "num_blocks=2e3", "--num-gpu-blocks-override 2000", "max_num_seqs=12.0"})
	if want := (Changes{Sequences: 12, Load: 1.5, Blocks: 2000}); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
	for texts, want := range map[string]string{
		"load":                     "is not NAME=VALUE",
		"slots=4":                  `unknown setting "slots"; the settings are max_num_batched_tokens,`,
		"load=0":                   "must be a factor",
		"load=NaN":                 "must be a factor",
		"load=1,5":                 "must be a factor",
		"max_num_seqs=0":           "no request could run",
		"max_num_seqs=-4":          "no request could run",
		"max_num_seqs=NaN":         "must be a whole number",
		"max_num_seqs=2x":          "must be a whole number",
		"num_blocks=8k":            "in plain digits",
		"max_num_seqs=2.5":         "must be a whole number",
		"num_blocks=1e30":          "must be a whole number",
		"max_num_batched_tokens=":  "must be a whole number",
		"max_num_batched_tokens=-": "must be a whole number",
		"load=2 load=3":            "load is set twice",
	} {
		if _, err := ParseChanges(strings.Fields(texts)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want %q in it", texts, err, want)
		}
	}
}
