package process

import (
	"context"
	"net/url"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/internal/tracefile"
)

// Latest returns a source of the process's open requests, of its engines' status,
// and of what has ended within a time before now. It may be empty.
func (p *Process) Latest(within time.Duration) sources.Source { return latest{p, within} }

type latest struct {
	*Process
	within time.Duration
}

func (l latest) Read(ctx context.Context, _ sources.Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
	return l.fetch(ctx, url.Values{recorderwire.Last: {l.within.String()}}, observer, each)
}
