package findings

import (
	"fmt"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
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

func loadOf(s *analysis.Stats) load {
	causes := s.Spent.Causes
	l := load{s.Period().Seconds(), s.Requests.Value, s.PromptTokens.Value + s.OutputTokens.Value, causes[spans.CauseOwn].Value, 0}
	for _, cause := range spans.Causes() {
		if isCrowding(cause) {
			l.crowding += causes[cause].Value
		}
	}
	return l
}

func (l load) plus(other load, times float64) load {
	return load{
		l.seconds + times*other.seconds, l.requests + times*other.requests, l.tokens + times*other.tokens,
		l.own + times*other.own, l.crowding + times*other.crowding,
	}
}

// imbalance finds a replica that is slow because it is sent far more than its share.
func imbalance(d Diagnosis, replicas []*analysis.Run) {
	var fleet load
	for _, run := range replicas {
		fleet = fleet.plus(loadOf(run.Stats), 1)
	}
	for _, run := range replicas {
		d[run].checked(Imbalance)
		mine := loadOf(run.Stats)
		peers := fleet.plus(mine, -1)
		if run.Stats.Sampling.Records-run.Stats.Sampling.Kept < fewestToBalance || peers.seconds <= 0 || peers.own <= 0 {
			continue
		}
		what, ratio := "requests", mine.requests/mine.seconds/(peers.requests/peers.seconds)
		if ratio < overloadRatio && peers.tokens > 0 {
			what, ratio = "tokens", mine.tokens/mine.seconds/(peers.tokens/peers.seconds)
		}
		lost := mine.crowding - mine.own*peers.crowding/peers.own
		if ratio >= overloadRatio && lost >= overloadShare*run.Stats.Spent.Time.Value {
			d[run].addRoot(run, Finding{
				Kind: Imbalance, Lost: analysis.Seconds(lost), Requests: mine.requests, Examples: analysis.NewGroup(run).Worst(analysis.Whole),
				trial: evenRouting, Since: began(run, arrivals(run)),
				Summary: fmt.Sprintf("This replica got %s times as many %s as the mean of the other %s.", human.Number(ratio), what, human.Count(len(replicas)-1)),
				Remedy:  "Check the router's policy, its health checks, and what pins sessions or prefixes to one replica.",
			}, isCrowding)
		}
	}
}

func arrivals(run *analysis.Run) (points []point) {
	for _, r := range run.Requests {
		points = append(points, point{r.Arrived, r.Weight})
	}
	return points
}
