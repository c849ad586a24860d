package sources

import (
	"context"
	"errors"
	"hash/maphash"

	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

// Nothing is the error of a source that works, but has no record that is wanted.
type Nothing string

func (why Nothing) Error() string { return string(why) }

// Several sources are read one after the other. A record that two of them have comes once.
type Several []Source

// Read fails for a source that has [Nothing] only if all of them do. Otherwise it warns,
// unless one request is wanted, which most sources will lack.
func (all Several) Read(ctx context.Context, filter Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
	if len(all) > 1 {
		each = Once(each)
	}
	var empty []error
	for _, source := range all {
		err := source.Read(ctx, filter, observer, each)
		if _, isEmpty := errors.AsType[Nothing](err); isEmpty {
			empty = append(empty, err)
		} else if err != nil {
			return err
		}
	}
	if len(empty) == len(all) {
		return errors.Join(empty...)
	}
	if filter.Request == "" {
		for _, err := range empty {
			observer.Tell(err)
		}
	}
	return nil
}

// Once leaves out the steps and ended requests that each has had. It takes memory for all of them.
func Once(each func(tracefile.Entry)) func(tracefile.Entry) {
	type step struct {
		run    string
		number int64
	}
	seed, seen := maphash.MakeSeed(), map[uint64]bool{}
	return func(entry tracefile.Entry) {
		var hash uint64
		if s, ok := entry.Record.(*spans.Step); ok {
			hash = maphash.Comparable(seed, step{s.Engine.Run, s.Number})
		} else if r, ok := entry.Record.(*spans.Request); ok && !r.Ended.IsZero() {
			hash = maphash.Comparable(seed, r.Identity())
		}
		if hash == 0 || !seen[hash] {
			seen[hash] = true
			each(entry)
		}
	}
}
