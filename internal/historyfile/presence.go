package historyfile

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A process that is running holds a lock on an empty file, beside the table of its open
// requests. A reader asks it for a flush by making that file a byte long, and the process
// answers by emptying it. That needs no port, and works between containers.

const lockExtension = ".lock"

func (w *Writer) openPath() string {
	return filepath.Join(w.dir, string(Open), "000000-"+w.id+"-0"+extension)
}

func lockBeside(table string) string { return strings.TrimSuffix(table, extension) + lockExtension }

// WriteOpen replaces the process's table of open requests, as of now.
func (w *Writer) WriteOpen(now time.Time, engines []Engine, packed []byte) error {
	w.flushing.Lock()
	defer w.flushing.Unlock()
	path := lockBeside(w.openPath())
	// The folder may have been deleted since.
	if _, err := os.Stat(path); err != nil || w.lock == nil {
		_ = w.lock.Close() // It may be nil.
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if w.lock, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
			return err
		}
		hold(w.lock)
	}
	return w.write(w.openPath(), Notes{Table: Open, First: now, Last: now, Engines: engines, Lock: inode(path)}, false, packed)
}

// Asked reports whether a reader waits for a flush, and for [Writer.Answer] after it.
func (w *Writer) Asked() bool { return isAsking(lockBeside(w.openPath())) }

// Answer lets that reader go on.
func (w *Writer) Answer() {
	_ = os.Truncate(lockBeside(w.openPath()), 0) // Else it stops waiting by itself.
}

func isAsking(lock string) bool {
	info, err := os.Stat(lock)
	return err == nil && info.Size() > 0
}

// Close flushes, and removes the signs that the process is running.
func (w *Writer) Close() error {
	err := w.Flush()
	w.flushing.Lock()
	defer w.flushing.Unlock()
	if w.lock == nil {
		return err
	}
	for _, path := range []string{w.openPath(), w.lock.Name()} {
		if removeErr := os.Remove(path); !errors.Is(removeErr, fs.ErrNotExist) {
			err = errors.Join(err, removeErr)
		}
	}
	_, w.lock = w.lock.Close(), nil
	return err
}

// Refresh has the processes that are writing to some histories flush, and waits a little for that.
func Refresh(ctx context.Context, origins []string) {
	var asked []string
	for _, file := range List(origins, func(error) {}) {
		if lock := lockBeside(file.Path); file.Table == Open && isHeld(lock) && os.Truncate(lock, 1) == nil {
			asked = append(asked, lock)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for _, lock := range asked {
		for isAsking(lock) && ctx.Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
	}
}

// Died reports whether the process of an open table is known to have ended without
// closing it. Of a copy, that is not known.
func (n *Notes) Died(table string) bool {
	return n.Lock != 0 && n.Lock == inode(lockBeside(table)) && !isHeld(lockBeside(table))
}
