package rotate

import (
	"bufio"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/DeRuina/timberjack"
	"github.com/dustin/go-humanize"
)

const (
	// signature ends the first line of every file that a File begins. No reader of
	// JSON minds the space. A file without it was written with no thought of
	// rotation, so it is never deleted.
	signature = " \n"
	// maxFirstLine bounds the search for the signature.
	maxFirstLine = 64 << 20
)

func (f *File) announce() {
	size := func(n int64) string { return humanize.IBytes(uint64(n)) }
	switch c := f.config; {
	case c.Size == 0:
		c.Log.Info("writing without rotation, and without a limit")
	case c.Total == 0:
		c.Log.Info("rotating, and keeping every file", "every", size(c.Size))
	default:
		c.Log.Info("rotating, and deleting the oldest files to keep a total", "every", size(c.Size), "total", size(c.Total))
	}
}

// rotate moves the file away and opens a new one, which will hold at least n bytes.
func (f *File) rotate(reason string, n int) error {
	f.release()
	info, err := os.Stat(f.path)
	if err != nil {
		return err
	}
	if f.config.Size == 0 || !signed(f.path) {
		aside := f.path + "." + info.ModTime().UTC().Format(asideLayout)
		if _, err := os.Lstat(aside); err == nil {
			return &os.PathError{Op: "set aside", Path: aside, Err: os.ErrExist}
		}
		if err := os.Rename(f.path, aside); err != nil {
			return err
		}
		f.config.Log.Info("the earlier file was set aside, and will never be deleted", "to", aside)
		return f.open()
	}
	// Waiting keeps uncompressed files from piling up past the total.
	f.compressing.Wait()
	if f.config.Total > 0 {
		// Room for this file, for its compressed copy, and for the next file.
		f.prune(f.config.Total - 2*info.Size() - max(f.config.Size, int64(n)))
	}
	rotation := &timberjack.Logger{Filename: f.path, Compression: "gzip", AppendTimeAfterExt: true}
	if err := rotation.RotateWithReason(reason); err != nil {
		return err
	}
	// Close returns when the compression is done, and fails only to close an empty file.
	f.compressing.Go(func() { _ = rotation.Close() })
	return f.open()
}

func signed(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	first, _ := bufio.NewReader(io.LimitReader(file, maxFirstLine)).ReadString('\n')
	return strings.HasSuffix(first, signature)
}

// prune deletes the oldest rotated files until the rest fit in room bytes.
func (f *File) prune(room int64) {
	for _, name := range slices.Backward(siblings(f.path, rotatedName)) {
		for _, form := range []string{name, name + ".gz", name + ".gz.tmp"} {
			info, err := os.Stat(form)
			if err != nil {
				continue
			}
			if room -= info.Size(); room < 0 {
				if err := os.Remove(form); err != nil {
					f.config.Log.Error("cannot delete a rotated file", "error", err)
				}
			}
		}
	}
}
