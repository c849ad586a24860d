package analysis

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/spans"
)

// Find narrows runs to the requests that have an id: their own, an alias, their
// parent's or their trace's. If none has, it tries "slowest", and then ids to which
// an engine has added something.
func Find(runs []*Run, id string) ([]*Run, error) {
	if found := narrow(runs, sources.HasID(id)); len(found) > 0 {
		return found, nil
	}
	all := NewGroup(runs...)
	if sources.IsSlowest(id) {
		if len(all.Members) == 0 {
			return nil, errors.New("the input has steps, but no request")
		}
		slowest := slices.MaxFunc(all.Members, func(a, b *spans.Request) int { return cmp.Compare(a.Duration(), b.Duration()) })
		return narrow(runs, func(r *spans.Request) bool { return r == slowest }), nil
	}
	if found := narrow(runs, sources.HasExtendedID(id)); len(found) > 0 {
		return found, nil
	}
	if !all.Sampling.Complete() {
		return nil, fmt.Errorf("no request has the id or trace id %q; the input was sampled, so it may have been left out", id)
	}
	return nil, fmt.Errorf("no request has the id or trace id %q", id)
}

func narrow(runs []*Run, wanted func(*spans.Request) bool) (found []*Run) {
	unwanted := func(r *spans.Request) bool { return !wanted(r) }
	for _, run := range runs {
		narrowed := *run
		narrowed.Requests = slices.DeleteFunc(slices.Clone(run.Requests), unwanted)
		narrowed.Open = slices.DeleteFunc(slices.Clone(run.Open), unwanted)
		if len(narrowed.Requests)+len(narrowed.Open) > 0 {
			found = append(found, &narrowed)
		}
	}
	return found
}
