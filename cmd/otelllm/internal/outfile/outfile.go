// Package outfile writes a command's output so that a failed run leaves an
// earlier file as it was.
package outfile

import (
	"cmp"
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
	commit, discard func() error
}

// Create starts the output at path, or on stdout if path is "-". It replaces any earlier
// file but one of traces or events, which could not be had again.
func Create(path string, stdout io.Writer, inputs ...string) (*File, error) {
	return CreateChecked(path, rotate.CheckNoData, stdout, inputs...)
}

// CreateChecked replaces an earlier file only if check allows it, and never an input, its
// rotated files or a running server's output. A new file is its owner's alone.
func CreateChecked(path string, check func(path string) error, stdout io.Writer, inputs ...string) (*File, error) {
	if path == "-" {
		nothing := func() error { return nil }
		return &File{Writer: stdout, commit: nothing, discard: nothing}, nil
	}
	if existing, err := os.Stat(path); err == nil {
		// A device or a pipe must be written to, not replaced.
		if !existing.Mode().IsRegular() {
			f, err := os.OpenFile(path, os.O_WRONLY, 0)
			if err != nil {
				return nil, err
			}
			return &File{Writer: f, commit: f.Close, discard: f.Close}, nil
		}
		if slices.ContainsFunc(inputs, func(input string) bool { return isPartOf(input, existing) }) {
			return nil, fmt.Errorf("%s is an input, so it cannot be the output", path)
		}
		if err := cmp.Or(rotate.CheckIdle(path), check(path)); err != nil {
			return nil, err
		}
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return nil, err
		}
	}
	draft, remove, err := scratch(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	if existing, err := os.Stat(path); err == nil {
		_ = draft.Chmod(existing.Mode().Perm()) // not every file system has modes
	}
	commit := func() error {
		if err := errors.Join(draft.Sync(), draft.Close()); err != nil {
			return err
		}
		return os.Rename(draft.Name(), path)
	}
	return &File{Writer: draft, commit: commit, discard: func() error { remove(); return nil }}, nil
}

// isPartOf reports whether reading the input would read the file.
func isPartOf(input string, file os.FileInfo) bool {
	if input == "-" {
		in, err := os.Stdin.Stat()
		return err == nil && os.SameFile(in, file)
	}
	return slices.ContainsFunc(append(rotate.Earlier(input), input), func(name string) bool {
		in, err := os.Stat(name)
		return err == nil && os.SameFile(in, file)
	})
}

// Commit puts the output in place.
func (f *File) Commit() error { return f.commit() }

// Discard removes the output unless it was committed. Defer it.
func (f *File) Discard() { _ = f.discard() }
