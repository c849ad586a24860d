// Package rotate writes lines for as long as a server runs, within a bound on
// the disk that they take, and finds the files again for a reader.
//
// A [File] rotates by size, compresses what it has rotated, and deletes the
// oldest.
package rotate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"os"
	"sync"
)

// The limits of an output, unless its user gives others.
const (
	DefaultSize  = 64 << 20
	DefaultTotal = 1 << 30
)

// Config says how a [File] is rotated.
type Config struct {
	// Kind is what an earlier file must be.
	Kind Kind
	// Size is the bytes at which a file is rotated. With 0 it never is.
	Size int64
	// Total bounds the bytes of the file and its rotated files together, and should
	// be at least three times Size. With 0 nothing is deleted.
	Total int64
	// Shared lets other processes append to the file too. It is not rotated while they do.
	Shared bool
	// Log is told of trouble with rotation. It may be nil.
	Log *slog.Logger
}

// A File is an output of whole lines. It follows its path: once another program
// has moved the file, the next lines go to a new one. Write, Reopen and Close are safe
// for concurrent use.
type File struct {
	config Config
	// path is empty for a pipe or a device, which is written to and no more.
	path string

	mu sync.Mutex
	// out is the output. For a path it is file, which is nil while none can be opened.
	out  io.Writer
	file *os.File
	// size is how much the file held after the last write. The first uncounted bytes
	// of it do not count toward rotation.
	size, uncounted int64
	closed          bool
	compressing     sync.WaitGroup
	// mode is that of the next new file.
	mode os.FileMode
	// ours remembers the rotated files that were found to be, since that takes a read.
	ours map[string]bool
}

// Stream returns a File that only writes to w, and does not close it.
func Stream(w io.Writer) *File { return &File{out: w} }

// Open opens the output at path, which is standard output if path is "-". A new file
// is its owner's alone.
func Open(path string, c Config) (*File, error) {
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler)).With("file", path)
	if path == "-" {
		return Stream(os.Stdout), nil
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		mode := os.O_WRONLY
		if info.Mode()&os.ModeNamedPipe != 0 {
			mode = os.O_RDWR // which does not wait for a reader
		}
		file, err := os.OpenFile(path, mode, 0)
		if err != nil {
			return nil, err
		}
		return &File{config: c, out: file, file: file}, nil
	}
	f := &File{config: c, path: path, mode: 0o600}
	if err := f.open(); err != nil {
		return nil, err
	}
	f.path = resolve(path)
	if c.Kind.fresh && f.size > 0 {
		if err := f.rotate("restart", 0); err != nil {
			return nil, errors.Join(err, f.Close(context.Background()))
		}
	}
	return f, nil
}

// IsRegular reports whether the output is a file on a disk, to which the limits apply.
func (f *File) IsRegular() bool { return f.path != "" }

// Spare returns how many bytes a file may take past its size without breaking the total.
func (f *File) Spare() int64 { return cmp.Or(f.config.Total/4, math.MaxInt64) }

// open opens whatever is at the path now, or a new file.
func (f *File) open() error {
	f.release()
	file, err := os.OpenFile(f.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, f.mode)
	if err != nil {
		return err
	}
	if err := cmp.Or(claim(file, !f.config.Shared), f.config.Kind.Check(f.path)); err != nil {
		return errors.Join(err, file.Close())
	}
	f.out, f.file, f.uncounted = file, file, 0
	f.size, _ = f.stat()
	return nil
}

func (f *File) release() {
	if f.file != nil {
		_ = f.file.Close() // each write has reported its own error
		f.out, f.file = nil, nil
	}
}

// stat returns the open file's size, and whether the path no longer leads to it.
func (f *File) stat() (size int64, moved bool) {
	held, err := f.file.Stat()
	if err != nil {
		return 0, true
	}
	named, err := os.Stat(f.path)
	return held.Size(), err != nil || !os.SameFile(held, named)
}

// Write writes whole lines to one file. If that fails, none of them stays in it.
func (f *File) Write(lines []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.due(len(lines)) {
		if err := f.next(len(lines)); err != nil {
			return 0, err
		}
	}
	if err := f.Append(lines); err != nil {
		return 0, err
	}
	return len(lines), nil
}

// Reopen lets go of a file that has been moved, without waiting for the next line.
func (f *File) Reopen() { _, _ = f.Write(nil) } // the next write meets the same error

// Due reports whether it is time for a new file. It is for a sole writer whose files each
// begin with lines of their own, which calls [File.Append] and [File.Begin] in place of Write.
func (f *File) Due() bool { return f.due(0) }

// Truncated reports whether another program has cut the file short since the last write.
func (f *File) Truncated() bool {
	size, moved := f.stat()
	return size < f.size && !moved
}

// Begin is Write to a new file.
func (f *File) Begin(lines []byte) error {
	if err := f.next(len(lines)); err != nil {
		return err
	}
	if int64(len(lines)) > f.config.Size/2 {
		f.uncounted += int64(len(lines)) // or else files would hold little but their first lines
	}
	return f.Append(lines)
}

// due reports whether n more bytes belong in a new file.
func (f *File) due(n int) bool {
	if f.path == "" || f.closed {
		return false
	}
	size, moved := f.stat()
	return moved || f.config.Size > 0 && size > f.uncounted && size-f.uncounted+int64(n) > f.config.Size
}

// next goes on to a new file, of which n bytes are known to come.
func (f *File) next(n int) error {
	if _, moved := f.stat(); moved {
		return f.open()
	}
	if err := f.rotate("size", n); err != nil {
		// A file that is shared, or mounted by itself, cannot be renamed, but can be written.
		f.config.Log.Error("cannot rotate, so the file grows past its limit", "error", err)
		if err := f.open(); err != nil {
			return err
		}
		f.uncounted = f.size
	}
	return nil
}

// Append is Write to the same file.
func (f *File) Append(lines []byte) error {
	switch {
	case len(lines) == 0:
		return nil
	case f.out == nil:
		return os.ErrClosed
	case f.path == "":
		_, err := f.out.Write(lines)
		return err
	}
	size, _ := f.stat()
	var last [1]byte
	if size == 0 {
		lines = bytes.Replace(lines, []byte("\n"), []byte(signature), 1)
	} else if _, err := f.file.ReadAt(last[:], size-1); err == nil && last[0] != '\n' {
		lines = append([]byte("\n"), lines...) // a writer was killed before it had finished a line
	}
	n, err := f.file.Write(lines)
	if err == nil {
		f.size = size + int64(n)
	} else if _, moved := f.stat(); n > 0 && !moved {
		// By its path, since Windows does not truncate a file that is open for appending.
		_ = os.Truncate(f.path, size) // or else the next write ends the line
	}
	return err
}

// Close waits for a write and a compression that are under way, until ctx is done.
func (f *File) Close(ctx context.Context) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.closed = true
		f.release()
		f.compressing.Wait()
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
