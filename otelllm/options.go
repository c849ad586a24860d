package otelllm

import (
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/otelllm/otelllm-go/otelllm/internal/prefix"
	"github.com/otelllm/otelllm-go/spans"
)

// An Option configures an [Engine]. A later option overrides an earlier one.
type Option func(*config)

type config struct {
	provider trace.TracerProvider
	sinks    []spans.Sink
	watchers []spans.Watcher
	clock    func() time.Time
	// ownClock is true if the clock was replaced, so that this process's pauses say nothing.
	ownClock   bool
	slo        SLO
	briefStats bool
	idleLimit  time.Duration
	maxOpen    int
	// keep is nil, or limits the kept requests. In an overload every request misses its
	// SLO, and keeping them all would flood the backend.
	keep  *rate.Limiter
	index *prefix.Index
}

func newConfig(opts []Option) config {
	c := config{provider: otel.GetTracerProvider(), clock: time.Now, idleLimit: time.Hour, maxOpen: 100_000, index: prefix.NewIndex(defaultIndexBytes)}
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	return c
}

// WithTracerProvider sets where spans go. The default is the global provider.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(c *config) {
		if provider != nil {
			c.provider = provider
		}
	}
}

// WithSinks adds sinks, which get every record whether it is sampled or not.
func WithSinks(sinks ...spans.Sink) Option {
	return func(c *config) {
		for _, sink := range sinks {
			if sink != nil {
				c.sinks = append(c.sinks, sink)
			}
			if watcher, ok := sink.(spans.Watcher); ok {
				c.watchers = append(c.watchers, watcher)
			}
		}
	}
}

// WithBriefStats is for an engine that reads no [Request.Stats] after a request's End, and
// saves keeping them. They may then have only the outcome.
func WithBriefStats() Option { return func(c *config) { c.briefStats = true } }

// WithClock replaces [time.Now]. The clock also drives the idle limit, the
// windows of steps and the limit on kept requests. It must be safe to call from
// any goroutine.
func WithClock(now func() time.Time) Option {
	return func(c *config) {
		if now != nil {
			c.clock, c.ownClock = now, true
		}
	}
}

// WithSLO sets the objectives that requests are judged by.
func WithSLO(slo SLO) Option {
	return func(c *config) { c.slo = slo }
}

// WithIdleLimit sets how long a request that the engine has forgotten stays open,
// before it ends as abandoned. The default is an hour.
//
// No request is forgotten while the engine stands still. Nor is one that is queued,
// preempted or waiting for a stated reason, unless its context is done, the limit on open
// requests is reached, or the engine has served later ones and then idled for as long. A
// provisional request gets 24 times as long while its context can be cancelled and is not.
func WithIdleLimit(limit time.Duration) Option {
	return func(c *config) {
		if limit > 0 {
			c.idleLimit = limit
		}
	}
}

// WithMaxOpenRequests bounds the requests that are open at once. Further ones
// are counted as dropped, and get a nil handle. The default is 100,000.
func WithMaxOpenRequests(n int) Option {
	return func(c *config) {
		if n > 0 {
			c.maxOpen = n
		}
	}
}

// WithTailKeep exports a request that was not sampled if it fails or misses its
// SLO, at most perSecond a second after a burst. A rate of 0 turns that off.
//
// The tracer provider must have the sampler and the span processor of package
// setup. So this is off by default, and setup turns it on for its own provider.
func WithTailKeep(perSecond float64, burst int) Option {
	return func(c *config) {
		c.keep = nil
		if perSecond > 0 {
			c.keep = rate.NewLimiter(rate.Limit(perSecond), burst)
		}
	}
}

// A CallOption changes one call.
type CallOption struct {
	at time.Time
}

// At says that the call's event happened at t, and not now. Times counted from
// another origin, such as boot, are given as origin.Add(elapsed).
func At(t time.Time) CallOption { return CallOption{at: t} }

// An SLO is the most that a request may take. A zero field sets no limit.
type SLO = spans.SLO
