// Package outfile writes a command's output so that a failed run leaves an
// earlier file as it was.
package outfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/otelllm/otelllm-go/internal/rotate"
)

// A File is an output that appears only when it is committed.
type File struct {
	io.Writer
	// Commit puts the output in place. Discard removes it unless it was committed: defer it.
	Commit  func() error
	Discard func()
}

// Create starts the output at path, or on stdout if path is "-". It replaces an earlier file
// only if check allows it, and never an input, its rotated files or a running server's
// output. A new file is its owner's alone. The end of ctx discards the output, so that
// nothing is left of a command that is stopped while it waits.
func Create(ctx context.Context, path string, check func(path string) error, stdout io.Writer, inputs ...string) (*File, error) {
	if path == "-" {
		return &File{stdout, func() error { return nil }, func() {}}, nil
	}
	mode := os.FileMode(0o600)
	if existing, err := os.Stat(path); err == nil {
		// A device or a pipe must be written to, not replaced.
		if !existing.Mode().IsRegular() {
			device, err := os.OpenFile(path, os.O_WRONLY, 0)
			return &File{device, device.Close, func() { _ = device.Close() }}, err
		}
		if slices.ContainsFunc(inputs, func(input string) bool { return isPartOf(input, existing) }) {
			return nil, fmt.Errorf("%s is an input, so it cannot be the output", path)
		}
		target, err := filepath.EvalSymlinks(path)
		if err := cmp.Or(err, rotate.CheckIdle(path), check(path)); err != nil {
			return nil, err
		}
		path, mode = target, existing.Mode().Perm()
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".otelllm-")
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	_ = draft.Chmod(mode) // Not every file system has modes.
	commit := func() error {
		if err := cmp.Or(context.Cause(ctx), draft.Sync(), draft.Close()); err != nil {
			return err
		}
		return os.Rename(draft.Name(), path)
	}
	discard := func() { _, _ = draft.Close(), os.Remove(draft.Name()) } // Both fail after a commit.
	context.AfterFunc(ctx, discard)
	return &File{draft, commit, discard}, nil
}

// isPartOf reports whether reading the input would read the file.
func isPartOf(input string, file os.FileInfo) bool {
	isFile := func(in os.FileInfo, err error) bool { return err == nil && os.SameFile(in, file) }
	if input == "-" {
		return isFile(os.Stdin.Stat())
	}
	return slices.ContainsFunc(append(rotate.Earlier(input), input), func(name string) bool { return isFile(os.Stat(name)) })
}
