package explain

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/findings"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// Verdict says in a sentence how the requests fared.
func (o Overview) Verdict(report *findings.Report) string {
	var failed float64
	var lost time.Duration
	for _, f := range report.Findings {
		if f.Kind.Failure() {
			failed += f.Requests
		} else {
			lost += f.Lost
		}
	}
	var harm human.Phrases
	harm.If(failed > 0, "%v%v got no proper answer", when(o.Sampling.Thinned, "~"), human.Of(failed, "request"))
	harm.If(lost > 0 && o.Spent.Time.Precise(), "%v of all request time was lost", o.shareOfTime(lost))
	switch {
	case len(report.Findings) > 0:
		return "Not healthy: " + cmp.Or(harm.Join(", and "), "see below") + "."
	case o.Sampling.Records == 0:
		return "No verdict: no request has ended."
	case o.Sampling.OnlyKept():
		return "No verdict: the input has only the requests that went wrong."
	case o.Met.Value < 0.99*o.Judged.Value:
		return "Requests miss the SLO, though nothing was found to be wrong: it asks for more than the engine gives at this load."
	case !o.Requests.Reliable():
		return "No verdict: the sample is too small."
	case len(report.Unchecked) > 0 || len(o.Runs[0].Incomplete) > 0:
		return "Healthy, as far as the input shows."
	default:
		return "Healthy: requests took their own work, and the ordinary price of sharing an engine."
	}
}

// Title names a finding and, if there are several engines, those that have it.
func (o Overview) Title(f *findings.Finding) string {
	title := human.Phrases{human.Text(string(f.Kind))}
	title.If(f.Reason != "" && f.Reason != string(spans.Error), " (%v)", f.Reason)
	title.If(len(o.Runs) > 1, " on %v", f.Runs[0].Label)
	title.If(len(f.Runs) > 1, " and %v", human.Of(len(f.Runs)-1, "other engine"))
	title.If(!f.Since.IsZero(), ", since %v", f.Since)
	return title.Join("")
}

// Harm says what a finding cost, without a full stop.
func (o Overview) Harm(f *findings.Finding) string {
	share := o.roughly() + human.Percent(min(f.Requests/max(o.AllRequests(), 1), 1))
	// The summary before this is of the first engine alone.
	hit := "It hit " + o.roughly() + human.Of(f.Requests, "request") + when(len(f.Runs) > 1, " on these engines")
	switch {
	case !o.Spent.Time.Precise():
		return "The sample is too small to say what it cost"
	case f.Kind.Failure() && len(f.Runs) == 1:
		return "That is " + share + " of all requests"
	case f.Kind.Failure():
		return hit + ", or " + share + " of all"
	default:
		return hit + " and cost " + o.roughly() + human.Duration(f.Lost) + ", or " + o.shareOfTime(f.Lost) + " of all request time"
	}
}

// roughly marks the cost of a finding that is from a sample.
func (o Overview) roughly() string { return when(o.Sampling.Sampled > 0 || o.Sampling.Thinned, "~") }

func (o Overview) shareOfTime(lost time.Duration) string {
	return o.roughly() + human.Percent(min(lost.Seconds()/max(o.AllTime(), 1e-9), 1))
}

// kindWords are for the kinds whose names do not say enough by themselves.
var kindWords = map[findings.Kind]string{
	findings.Crash: "crashes", findings.Hang: "hangs", findings.Imbalance: "the replicas' load", findings.SlowReplica: "the replicas' speed",
	"stall": "stalls", "slowdown": "slowdowns", "slots": "waits for a slot", "kv": "KV memory", "prefill": "long prompts",
	"batch": "long contexts", "frontend": "the frontend", "cache_miss": "misses in the prefix cache",
}

// Checks says what was checked and is fine, and what could not be checked.
func Checks(report *findings.Report) (sentences human.Phrases) {
	var fine, unchecked []string
	for _, kind := range report.Fine {
		fine = append(fine, cmp.Or(kindWords[kind], string(kind)))
	}
	kinds := map[string][]string{}
	for _, u := range report.Unchecked {
		kinds[u.Needs] = append(kinds[u.Needs], cmp.Or(kindWords[u.Kind], string(u.Kind)))
	}
	for _, need := range slices.Sorted(maps.Keys(kinds)) {
		unchecked = append(unchecked, english.WordSeries(kinds[need], "and")+", which would take "+need)
	}
	sentences.If(len(fine) > 0, "Checked and fine: %v.", strings.Join(fine, ", "))
	sentences.If(len(unchecked) > 0, "Not checked: %v.", strings.Join(unchecked, "; "))
	return sentences
}
