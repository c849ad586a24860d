package explain

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// Files of the first release have no causes. The two legacy files explain their
// requests from key steps as that release did, and serve nothing else.

// A clause is some words, and the time that they account for.
type clause struct {
	words string
	cost  time.Duration
}

func costliestFirst(clauses []clause) []string {
	slices.SortStableFunc(clauses, func(a, b clause) int { return cmp.Compare(b.cost, a.cost) })
	var words []string
	for _, c := range clauses {
		if c.words != "" {
			words = append(words, c.words)
		}
	}
	return words
}

// legacySentences puts first the sentence that matters most: how the request
// failed, what missed the SLO, or else what took longest.
func legacySentences(run *analysis.Run, r *spans.Request) []string {
	whole := clause{words: overall(r)}
	// Other sentences say more of the time before the first token.
	if part := largestPart(r); part > spans.PartPrefill {
		whole.cost = r.Budget[part]
	}
	first := clause{firstToken(run, r), analysis.FirstToken.Length(r)}
	gap := clause{worstGap(run, r), r.WorstGap.Duration}
	if r.WorstGap.Preempted {
		gap.cost += r.Budget[spans.PartPreempted]
	}
	if gapStandsOut(r) {
		whole.cost = min(whole.cost, gap.cost)
	} else {
		whole.cost = max(whole.cost, gap.cost+1)
	}
	switch missed := r.Verdict.Missed; {
	case !r.Outcome.Success():
		whole.cost = math.MaxInt64
	case slices.Contains(missed, spans.ObjectiveTTFT):
		first.cost = math.MaxInt64
	case slices.Contains(missed, spans.ObjectiveWorstGap):
		gap.cost = math.MaxInt64
	}
	return costliestFirst([]clause{first, gap, whole, preemptions(r), lingering(r)})
}

// gapStandsOut reports whether the worst gap says more than the decoding that it
// is a part of: it is three times the mean of the others, and 5% of the request.
func gapStandsOut(r *spans.Request) bool {
	decode, _ := r.DecodeTime()
	gap := r.WorstGap.Duration
	return gap > 3*(decode-gap)/time.Duration(max(r.Outputs-2, 1)) && gap >= analysis.Duration(r)/20
}

// overall says how a request ended, and what most of its time went to.
func overall(r *spans.Request) string {
	length := analysis.Duration(r)
	if !r.Outcome.Success() {
		return ending(r)
	}
	sentence := "Took " + human.Duration(length)
	if tokens, known := r.OutputTokens.Get(); known && tokens > 0 {
		sentence += " for " + human.Of(tokens, "token")
	}
	if perToken, known := r.TimePerToken(); known {
		sentence += " (" + human.Duration(perToken) + " each after the first)"
	}
	if r.Scheduled.IsZero() && r.FirstToken.IsZero() {
		return sentence + ": the reply came in one piece, so its phases are not known."
	}
	var parts []clause
	for part, spent := range r.Budget.All() {
		if isNotable(spent, length) || spent > 0 && part == largestPart(r) {
			parts = append(parts, clause{human.Percent(float64(spent)/float64(length)) + " " + doing(r, part), spent})
		}
	}
	if len(parts) == 0 {
		return sentence + "."
	}
	return sentence + ": " + strings.Join(costliestFirst(parts), ", ") + "."
}

func largestPart(r *spans.Request) spans.Part {
	return spans.Part(slices.Index(r.Budget[:], slices.Max(r.Budget[:])))
}

func doing(r *spans.Request, part spans.Part) string {
	// Where nobody said when it began to run, its prefill takes in the queue.
	if r.Scheduled.IsZero() && part == spans.PartPrefill {
		return "before its first token"
	}
	if part == spans.PartFrontend && r.Outcome.Success() && !r.LastToken.IsZero() {
		switch tail := r.Ended.Sub(r.LastToken); {
		case !isNotable(tail, r.Budget[part]):
			return "before it reached the scheduler"
		case !isNotable(r.Budget[part]-tail, r.Budget[part]):
			return "after its last token"
		}
	}
	return [...]string{
		spans.PartFrontend:     "outside the scheduler",
		spans.PartQueue:        "in the queue",
		spans.PartPrefill:      "in prefill",
		spans.PartDecode:       "decoding",
		spans.PartDecodeShared: "decoding in steps that also prefilled for others",
		spans.PartPreempted:    "preempted",
		spans.PartRecompute:    "recomputing after preemption",
		spans.PartBetweenSteps: "between steps",
	}[part]
}

// worstGap explains a request's worst gap. It is empty if there was none.
func worstGap(run *analysis.Run, r *spans.Request) string {
	gap := &r.WorstGap
	if gap.Token == 0 {
		return ""
	}
	lead := fmt.Sprintf("%s gap at token %s: ", human.Duration(gap.Duration), human.Count(gap.Token))
	stalled := stall(run, gap.Step, gap.Duration)
	culprit, blamed := gap.Culprit()
	switch {
	case stalled == "":
		return lead + gapCause(r) + "."
	case gap.Preempted || analysis.OutsideStep(gap):
		return lead + gapCause(r) + "; " + stalled + "."
	case blamed:
		return lead + stalled + "; it " + alsoPrefilled(culprit) + "."
	default:
		return lead + stalled + "."
	}
}

// stall has words if a step took far longer than its work accounts for, so that
// whoever happened to be in it does not get the blame.
func stall(run *analysis.Run, step spans.KeyStep, wait time.Duration) string {
	usual, stalled := run.Outlier(step)
	if !stalled || !isNotable(step.Duration-usual, wait) {
		return ""
	}
	return fmt.Sprintf("step %d stalled, taking %s where steps of its size take %s",
		step.Number, human.Duration(step.Duration), human.Duration(usual))
}

func gapCause(r *spans.Request) string {
	gap := &r.WorstGap
	if gap.Preempted {
		return evictionIn(r, gap.Ended.Add(-gap.Duration), gap.Ended)
	}
	if gap.Step.Number == 0 {
		return "no step was reported, so the cause is not known"
	}
	step := fmt.Sprintf("step %d", gap.Step.Number)
	work := "decoded a batch of " + human.Count(gap.Step.BatchSize) + ", with no prefill"
	if culprit, ok := gap.Culprit(); ok {
		work = alsoPrefilled(culprit)
		if rest := gap.Step.PrefillTokens - culprit.Tokens; rest > 0 {
			work += ", and " + human.Count(rest) + " for others"
		}
	}
	// A culprit is not to blame for time that passed outside its step.
	if analysis.OutsideStep(gap) {
		return fmt.Sprintf("%s passed before %s began, which took %s and %s",
			human.Duration(gap.Duration-gap.Step.Duration), step, human.Duration(gap.Step.Duration), work)
	}
	return step + " " + work
}

func alsoPrefilled(share spans.Share) string {
	return "also prefilled " + human.Of(share.Tokens, "token") + " for " + request(share.ID)
}

func request(id string) string {
	if id == "" {
		return "another request"
	}
	return "request " + human.Text(id)
}

// evictionIn describes the preemptions that fill a gap.
func evictionIn(r *spans.Request, from, to time.Time) string {
	var inside []spans.Eviction
	var out time.Duration
	for _, e := range r.Evictions {
		if e.Resumed.After(from) && e.Resumed.Before(to) {
			inside = append(inside, e)
			out += e.Resumed.Sub(e.Preempted)
		}
	}
	if len(inside) == 0 {
		return "it was preempted"
	}
	words := "it was preempted"
	if len(inside) > 1 {
		words += " " + human.Of(len(inside), "time")
	} else if number := inside[0].Step.Number; number > 0 {
		words = fmt.Sprintf("step %d preempted it", number)
	}
	return fmt.Sprintf("%s; it waited %s to resume, and took %s to catch up",
		words, human.Duration(out), human.Duration(to.Sub(inside[len(inside)-1].Resumed)))
}

// preemptions sums them up, unless the worst gap tells of the only one.
func preemptions(r *spans.Request) clause {
	if r.Preemptions == 0 || r.Preemptions == 1 && r.WorstGap.Preempted {
		return clause{}
	}
	out, recompute := r.Budget[spans.PartPreempted], r.Budget[spans.PartRecompute]
	words := "Preempted " + human.Of(r.Preemptions, "time")
	if r.Preemptions == 1 {
		words = "Preempted once"
	}
	words += ", which cost " + human.Duration(out) + " of waiting"
	if recompute > 0 {
		words += " and " + human.Duration(recompute) + " of recomputing"
	}
	return clause{words + ".", out + recompute}
}

// lingering tells of a span that went on after the engine was done.
func lingering(r *spans.Request) clause {
	if r.LastToken.IsZero() || !r.Outcome.Success() {
		return clause{}
	}
	tail := r.Ended.Sub(r.LastToken)
	if !isNotable(tail, analysis.Duration(r)) {
		return clause{}
	}
	return clause{"It stayed open for " + human.Duration(tail) + " after its last token.", tail}
}

func legacyBlame(c analysis.Culprit) string {
	if c.Victims == 1 {
		return fmt.Sprintf("Prefilled %s in the step that ended the worst gap of 1 request (%s).",
			human.Of(c.Tokens, "token"), human.Duration(c.Longest))
	}
	return fmt.Sprintf("Prefilled up to %s a step during the worst gaps of %s (%s in all, the longest %s).",
		human.Of(c.Tokens, "token"), human.Of(c.Victims, "request"), human.Duration(c.Total), human.Duration(c.Longest))
}

func legacySentence(run *analysis.Run, r *spans.Request, m analysis.Measure) string {
	switch m {
	case analysis.FirstToken:
		return firstToken(run, r)
	case analysis.WorstGap:
		return worstGap(run, r)
	default:
		return overall(r)
	}
}
