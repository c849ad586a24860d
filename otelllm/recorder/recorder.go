package recorder

import (
	"slices"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/frugal"
	"github.com/otelllm/otelllm-go/spans"
)

// Path is where the otelllm command looks for a recorder.
const Path = "/debug/otelllm"

const defaultBytes = 32 << 20

// Options configure a [Recorder]. The zero value is ready.
type Options struct {
	// Bytes bounds the memory that the records take. If it is not above zero, it is
	// 32 MiB. The memory is taken as it is needed. A record that alone would take
	// about half of it is not kept.
	Bytes int
	// Remote also serves other machines, and requests that a proxy has forwarded.
	// There is no authentication.
	Remote bool
}

// A Recorder is an [http.Handler] that serves the latest records of any number of
// engines. It is safe from any goroutine.
type Recorder struct {
	remote bool

	// mu guards all below, and each tap's state. Engines take it while they hold their
	// own locks, so nothing may call an engine while holding it.
	mu   sync.Mutex
	ring ring
	// taps are those of the engines that have not been closed.
	taps []*tap
	// losses are in order of their starts.
	losses []spans.Loss
}

// New returns an empty recorder.
func New(opts Options) *Recorder {
	if opts.Bytes <= 0 {
		opts.Bytes = defaultBytes
	}
	return &Recorder{remote: opts.Remote, ring: newRing(opts.Bytes)}
}

// EngineOption makes an engine report to the recorder. Give it to each engine once.
func (r *Recorder) EngineOption() otelllm.Option {
	return otelllm.WithSinkFor(func(engine *otelllm.Engine) spans.Sink {
		return frugal.Watcher{Watcher: &tap{recorder: r, state: engineState{engine: engine}}}
	})
}

// engines returns a copy of the state of each engine that has not been closed.
func (r *Recorder) engines() []engineState {
	r.mu.Lock()
	defer r.mu.Unlock()
	states := make([]engineState, len(r.taps))
	for i, t := range r.taps {
		states[i] = t.state
	}
	return states
}

// A tap is the sink of one engine.
type tap struct {
	recorder *Recorder
	state    engineState
}

type engineState struct {
	engine *otelllm.Engine
	// info is nil until the engine's first status.
	info     *spans.Engine
	started  time.Time
	status   spans.Status
	lastStep int64
}

// stalled returns how long the engine has made no progress. The last status may be a
// second old. That time is added for an engine with steps, since a step since then
// would have cleared Stalled. Of an engine without, the tap does not see the outputs.
func (e *engineState) stalled(now time.Time) time.Duration {
	if e.status.Stalled == 0 || e.lastStep == 0 {
		return e.status.Stalled
	}
	return e.status.Stalled + max(now.Sub(e.status.Now), 0)
}

func (t *tap) Request(rec *spans.Request) {
	t.recorder.mu.Lock()
	defer t.recorder.mu.Unlock()
	t.recorder.ring.addRequest(rec)
}

func (t *tap) Step(rec *spans.Step) {
	t.recorder.mu.Lock()
	defer t.recorder.mu.Unlock()
	t.recorder.ring.addStep(rec)
	// A status comes only once a second, and a step is later news.
	t.state.lastStep, t.state.status.Stalled = rec.Number, 0
	if rec.KVUsage.Known {
		t.state.status.KVUsage = rec.KVUsage
	}
}

func (t *tap) Status(info *spans.Engine, status spans.Status) {
	r := t.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	t.state.status = status
	if t.state.info == nil {
		t.state.info, t.state.started = info, status.Now
		r.taps = append(r.taps, t)
	}
	if status.Closed {
		r.taps = slices.DeleteFunc(r.taps, func(other *tap) bool { return other == t })
	}
}

func (*tap) Progress(*spans.Request, spans.Progress) {}
func (*tap) Fault(spans.Fault)                       {}
