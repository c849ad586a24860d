package logs

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/internal/text/asynclog"
	"github.com/otelllm/otelllm-go/spans"
)

// hitRateMemory is the share of the lookups so far that still count after each
// line, so that the hit rate is a recent one that outlasts a quiet interval.
const hitRateMemory = 0.5

// Engines is a sink that logs the state of each engine at an interval, by that
// engine's clock. It is quiet while an engine is idle.
type Engines struct {
	out      *asynclog.Handler
	interval time.Duration

	mu      sync.Mutex
	engines map[*spans.Engine]*engineStats
}

var _ spans.Watcher = (*Engines)(nil)

type engineStats struct {
	since time.Time
	// These four are for the current interval.
	promptTokens, outputTokens, draftTokens, acceptedTokens int
	queries, hits                                           float64
}

// NewEngines returns a sink that writes to logger, or to the default if it is
// nil. Intervals are whole seconds, give or take an engine's tick.
func NewEngines(logger *slog.Logger, interval time.Duration) *Engines {
	return &Engines{out: background(logger), interval: interval, engines: map[*spans.Engine]*engineStats{}}
}

// Step implements [spans.Sink].
func (l *Engines) Step(step *spans.Step) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.stats(step.Engine, step.Start)
	if step.CacheReset {
		s.queries, s.hits = 0, 0
	}
	s.draftTokens += step.Speculation.DraftTokens
	s.acceptedTokens += step.Speculation.AcceptedTokens()
	s.add(&step.Tally)
}

// Progress implements [spans.Watcher].
func (l *Engines) Progress(engine *spans.Engine, p *spans.Progress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.engines[engine]; s != nil {
		s.add(&p.Tally)
	}
}

// Status implements [spans.Watcher].
func (l *Engines) Status(engine *spans.Engine, status spans.Status) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.stats(engine, status.Now)
	if status.Closed {
		delete(l.engines, engine)
	}
	elapsed := status.Now.Sub(s.since)
	if elapsed <= 0 || elapsed < l.interval && !status.Closed {
		return
	}
	if s.promptTokens+s.outputTokens+status.Running+status.Waiting > 0 && l.out.Enabled(context.Background(), slog.LevelInfo) {
		_ = l.out.Handle(context.Background(), s.line(engine, status, elapsed)) // it never fails
	}
	*s = engineStats{since: status.Now, queries: s.queries * hitRateMemory, hits: s.hits * hitRateMemory}
}

// Request implements [spans.Sink], and does nothing.
func (*Engines) Request(*spans.Request) {}

// Fault implements [spans.Watcher], and does nothing.
func (*Engines) Fault(spans.Fault) {}

// Flush waits until the lines so far are written, or ctx is done.
func (l *Engines) Flush(ctx context.Context) error { return l.out.Flush(ctx) }

func (l *Engines) stats(engine *spans.Engine, now time.Time) *engineStats {
	s := l.engines[engine]
	if s == nil {
		s = &engineStats{since: now}
		l.engines[engine] = s
	}
	return s
}

func (s *engineStats) add(t *spans.Tally) {
	s.promptTokens += t.PromptTokens
	s.outputTokens += t.OutputTokens
	s.queries += float64(t.PrefixCache.Queries)
	s.hits += float64(t.PrefixCache.Hits)
}

func (s *engineStats) line(engine *spans.Engine, status spans.Status, elapsed time.Duration) slog.Record {
	rate := func(key string, n int) slog.Attr {
		return slog.Float64(key, math.Round(float64(n)/elapsed.Seconds()*10)/10)
	}
	share := func(key string, v float64) slog.Attr { return slog.Float64(key, math.Round(v*1000)/1000) }
	line := slog.NewRecord(status.Now, slog.LevelInfo, "engine", 0)
	line.AddAttrs(slog.String("model", engine.Model), slog.String("engine", engine.Name),
		rate("prompt_tokens_per_s", s.promptTokens), rate("output_tokens_per_s", s.outputTokens),
		slog.Int("running", status.Running), slog.Int("waiting", status.Waiting))
	if status.KVUsage.Known {
		line.AddAttrs(share("kv_usage", status.KVUsage.Value))
	}
	if s.queries > 0 {
		line.AddAttrs(share("prefix_hit_rate", s.hits/s.queries))
	}
	if s.draftTokens > 0 {
		line.AddAttrs(share("draft_acceptance", float64(s.acceptedTokens)/float64(s.draftTokens)))
	}
	return line
}
