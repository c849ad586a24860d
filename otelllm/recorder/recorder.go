package recorder

import (
	"slices"
	"sync"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/tap"
	"github.com/otelllm/otelllm-go/spans"
)

// Path is where the otelllm command looks for a recorder.
const Path = "/debug/otelllm"

const defaultBytes = 32 << 20

// Options configure a [Recorder]. The zero value is ready.
type Options struct {
	// Bytes bounds the memory that the records take. If it is not above zero, it is
	// 32 MiB. The memory is taken as it is needed.
	Bytes int
	// Remote also serves other machines, and requests that a proxy has forwarded.
	// There is no authentication.
	Remote bool
}

// A Recorder is an [http.Handler] that serves the latest records of any number of
// engines. It is safe from any goroutine.
type Recorder struct {
	remote bool
	taps   tap.Taps

	// mu guards all below. Engines take it while they hold their own locks,
	// so nothing may call an engine while holding it.
	mu   sync.Mutex
	ring ring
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
func (r *Recorder) EngineOption() otelllm.Option { return r.taps.Option(r.add) }

// AddLoss has the recorder tell its readers of something that it will lack. Give the
// method to setup.WithLossHandler.
func (r *Recorder) AddLoss(loss spans.Loss) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.losses = slices.DeleteFunc(r.losses, func(earlier spans.Loss) bool { return earlier.End.Before(r.ring.forgotten) })
	r.losses = spans.AppendLoss(r.losses, loss)
}

func (r *Recorder) add(record spans.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ring.add(record)
}
