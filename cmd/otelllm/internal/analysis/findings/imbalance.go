package findings

import (
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// A replica is overloaded if it gets so many times its peers' traffic, and its requests lose
// a share of their time by that. A few requests say little about a router.
const (
	overloadRatio   = 1.5
	overloadShare   = 0.1
	fewestToBalance = 20
)

// A load is what some replicas were sent, and the seconds that their requests spent on
// their own work and on each other's.
type load struct{ seconds, requests, tokens, own, crowding float64 }

// plus returns the load with so many times that of a replica.
func (l load) plus(times float64, e *engine) load {
	s := e.Stats
	l.seconds += times * s.Period().Seconds()
	l.requests += times * s.Requests.Value
	l.tokens += times * (s.PromptTokens.Value + s.OutputTokens.Value)
	l.own += times * s.Spent.Causes[spans.CauseOwn].Value
	for _, cause := range spans.Causes() {
		if isCrowding(cause) {
			l.crowding += times * s.Spent.Causes[cause].Value
		}
	}
	return l
}

// imbalance finds a replica that is slow because it is sent far more than its share.
func imbalance(replicas []*engine) {
	var fleet load
	for _, e := range replicas {
		fleet = fleet.plus(1, e)
	}
	for _, e := range replicas {
		e.check(Imbalance, "")
		mine, peers := load{}.plus(1, e), fleet.plus(-1, e)
		if e.Stats.Sampling.Records-e.Stats.Sampling.Kept < fewestToBalance || peers.seconds <= 0 || peers.own <= 0 {
			continue
		}
		what, ratio := "requests", mine.requests/mine.seconds/(peers.requests/peers.seconds)
		if ratio < overloadRatio && peers.tokens > 0 {
			what, ratio = "tokens", mine.tokens/mine.seconds/(peers.tokens/peers.seconds)
		}
		if lost := mine.crowding - mine.own*peers.crowding/peers.own; ratio >= overloadRatio && lost >= overloadShare*e.Stats.Spent.Time.Value {
			var arrivals []point
			for _, r := range e.Requests {
				arrivals = append(arrivals, point{r.Arrived, r.Weight})
			}
			e.addCrowded(Finding{
				Kind: Imbalance, trial: evenRouting, Since: e.began(arrivals),
				Summary: human.Sprintf("This replica got %v times as many %v as the mean of the other %v.", human.Number(ratio), what, len(replicas)-1),
				Remedy:  "Check the router's policy, its health checks, and what pins sessions or prefixes to one replica.",
			}, lost)
		}
	}
}
