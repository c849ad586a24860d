package rotate

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
)

// rotate moves the file away and opens a new one, which will hold at least n bytes.
func (f *File) rotate(reason string, n int) error {
	if !lock(f.file, true) {
		return inUse(f.path)
	}
	f.release()
	info, err := os.Stat(f.path)
	if err != nil {
		return err
	}
	f.mode = info.Mode().Perm() // so that a group that was let in stays in
	if f.config.Size == 0 || !f.began(f.path) {
		var aside string
		for t := info.ModTime().UTC(); aside == "" || slices.Contains(siblings(f.path, asideName), aside); t = t.Add(time.Millisecond) {
			aside = f.path + "." + t.Format(asideLayout)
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
	// Readers and prune go by the order of the names, also if the clock was set back.
	at := time.Now()
	for _, name := range siblings(f.path, rotatedName) {
		if t, err := time.Parse(rotatedLayout, name[len(f.path)+1:][:len(rotatedLayout)]); err == nil && at.Sub(t) < time.Millisecond {
			at = t.Add(time.Millisecond)
		}
	}
	rotated := f.path + "-" + at.UTC().Format(rotatedLayout) + "-" + reason
	if err := os.Rename(f.path, rotated); err != nil {
		return err
	}
	// There is more than one if an earlier compression was cut short.
	plain := slices.DeleteFunc(siblings(f.path, rotatedName), func(name string) bool { return !f.began(name) })
	mode := f.mode
	f.compressing.Go(func() {
		for _, name := range plain {
			if err := compress(name, mode); err != nil {
				f.config.Log.Error("cannot compress a rotated file", "error", err)
			}
		}
	})
	return f.open()
}

// compress replaces a file with its .gz, which appears only once it is whole.
func compress(name string, mode os.FileMode) error {
	plain, err := os.Open(name)
	if err != nil {
		return err
	}
	defer plain.Close()
	draft, err := os.OpenFile(name+".gz.tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	gzipped := gzip.NewWriter(draft)
	_, err = io.Copy(gzipped, plain)
	if err := errors.Join(err, gzipped.Close(), draft.Sync(), draft.Close(), plain.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), name+".gz"); err != nil {
		return err
	}
	return os.Remove(name)
}

// prune deletes our oldest rotated files until the rest fit in room bytes.
func (f *File) prune(room int64) {
	ours := map[string]bool{}
	for _, name := range slices.Backward(siblings(f.path, rotatedName)) {
		for _, form := range []string{name + ".gz.tmp", name + ".gz", name} {
			info, err := os.Stat(form)
			if err != nil || !f.ours[form] && !f.began(strings.TrimSuffix(form, ".gz.tmp")) {
				continue
			}
			ours[form] = true
			room -= info.Size()
			if room >= 0 {
				continue
			}
			if err := os.Remove(form); err != nil {
				f.config.Log.Error("cannot delete a rotated file", "error", err)
			}
		}
	}
	f.ours = ours
}
