package explain

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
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
	var harm []string
	if failed > 0 {
		harm = append(harm, human.Of(failed, "request")+" got no proper answer")
	}
	if lost > 0 && o.Spent.Time.Precise() {
		harm = append(harm, o.shareOfTime(lost)+" of all request time was lost")
	}
	switch {
	case len(report.Findings) > 0:
		return "Not healthy: " + cmp.Or(strings.Join(harm, ", and "), "see below") + "."
	case o.Sampling.Records == 0:
		return "No verdict: no request has ended."
	case o.Sampling.OnlyKept():
		return "No verdict: the input has only the requests that went wrong."
	case o.Met.Value < 0.99*o.Judged.Value:
		return "Requests miss the SLO, though nothing was found to be wrong: it asks for more than the engine gives at this load."
	case !o.Requests.Reliable():
		return "No verdict: the sample is too small."
	case len(report.Unchecked) > 0 || slices.ContainsFunc(o.Runs, func(r *analysis.Run) bool { return len(r.Incomplete) > 0 }):
		return "Healthy, as far as the input shows."
	default:
		return "Healthy: requests took their own work, and the ordinary price of sharing an engine."
	}
}

// Title names a finding and, if there are several engines, those that have it.
func (o Overview) Title(f *findings.Finding) string {
	title := human.Text(string(f.Kind))
	if f.Reason != "" && f.Reason != string(spans.Error) {
		title += " (" + human.Text(f.Reason) + ")"
	}
	if len(o.Runs) > 1 {
		title += " on " + f.Runs[0].Label
	}
	if len(f.Runs) > 1 {
		title += " and " + human.Of(len(f.Runs)-1, "other engine")
	}
	if !f.Since.IsZero() {
		title += ", since " + human.Time(f.Since)
	}
	return title
}

// Harm says what a finding cost, without a full stop.
func (o Overview) Harm(f *findings.Finding) string {
	share := o.share(min(f.Requests/max(o.Requests.Value+float64(o.Open.Count()), 1), 1), true)
	hit := "It hit " + o.roughly() + human.Of(f.Requests, "request")
	if len(f.Runs) > 1 {
		hit += " on these engines" // The summary before it is of the first alone.
	}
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

func (o Overview) shareOfTime(lost time.Duration) string {
	all := o.Spent.Time.Value + o.Open.Causes.Sum().Value
	return o.roughly() + human.Percent(min(lost.Seconds()/max(all, 1e-9), 1))
}

// kindWords are for the kinds whose names do not say enough by themselves.
var kindWords = map[findings.Kind]string{
	findings.Crash: "crashes", findings.Hang: "hangs", findings.Imbalance: "the replicas' load", findings.SlowReplica: "the replicas' speed",
	"stall": "stalls", "slowdown": "slowdowns", "slots": "waits for a slot", "kv": "KV memory", "prefill": "long prompts",
	"batch": "long contexts", "frontend": "the frontend", "cache_miss": "misses in the prefix cache",
}

// Checks says what was checked and is fine, and what could not be checked.
func Checks(report *findings.Report) (sentences []string) {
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
	if len(fine) > 0 {
		sentences = append(sentences, "Checked and fine: "+strings.Join(fine, ", ")+".")
	}
	if len(unchecked) > 0 {
		sentences = append(sentences, "Not checked: "+strings.Join(unchecked, "; ")+".")
	}
	return sentences
}
