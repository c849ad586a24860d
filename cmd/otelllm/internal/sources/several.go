package sources

import (
	"context"
	"errors"

	"github.com/otelllm/otelllm-go/internal/tracefile"
)

// Nothing is the error of a source that works, but has no record that is wanted.
type Nothing string

func (why Nothing) Error() string { return string(why) }

// Several sources are read one after the other.
type Several []Source

// Read fails for a source that has [Nothing] only if all of them do. Otherwise it warns,
// unless one request is wanted, which most sources will lack.
func (all Several) Read(ctx context.Context, filter Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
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
