package rotate

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/klauspost/compress/gzip"
)

// rotate moves the file away and opens a new one, which will hold at least n bytes.
func (f *File) rotate(reason string, n int) error {
	if err := claim(f.file, true); err != nil {
		return err
	}
	f.release()
	info, err := os.Stat(f.path)
	if err != nil {
		return err
	}
	f.mode = info.Mode().Perm() // so that a group that was let in stays in
	if f.config.Size == 0 || !f.began(f.path) {
		aside := f.nameAt(info.ModTime(), asideLayout)
		if err := os.Rename(f.path, aside); err != nil {
			return err
		}
		f.config.Log.Info("the earlier file was set aside, and will never be deleted", "to", aside)
		return f.open()
	}
	// Waiting keeps uncompressed files from piling up past the total.
	f.compressing.Wait()
	// There must be room for this file, for its compressed copy, and for the next file.
	plain := f.prune(f.config.Total - 2*info.Size() - max(f.config.Size, int64(n)))
	rotated := f.nameAt(time.Now(), rotatedLayout) + "-" + reason
	if err := os.Rename(f.path, rotated); err != nil {
		return err
	}
	f.compressing.Go(func() {
		for _, name := range append(plain, rotated) {
			if err := compress(name, info.Mode().Perm()); err != nil {
				f.config.Log.Error("cannot compress a rotated file", "error", err)
			}
		}
	})
	return f.open()
}

// nameAt returns a name that comes after all the others, also if the clock was set back,
// since readers and prune go by their order.
func (f *File) nameAt(at time.Time, layout string) string {
	for _, name := range siblings(f.path, layout[:1]) {
		if t, err := time.Parse(layout, name[len(f.path):][:len(layout)]); err == nil && at.Sub(t) < time.Millisecond {
			at = t.Add(time.Millisecond)
		}
	}
	return f.path + at.UTC().Format(layout)
}

// compress replaces a file with its .gz, which appears only once it is whole, since
// another program may carry it off at once.
func compress(name string, mode os.FileMode) error {
	plain, err := os.Open(name)
	if err != nil {
		return err
	}
	defer plain.Close()
	out, err := os.OpenFile(name+".gz.tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	defer os.Remove(out.Name())
	gzipped := gzip.NewWriter(out)
	_, err = io.Copy(gzipped, plain)
	if err := errors.Join(err, gzipped.Close(), out.Sync(), out.Close(), plain.Close()); err != nil {
		return err
	}
	if err := os.Rename(out.Name(), name+".gz"); err != nil {
		return err
	}
	return os.Remove(name)
}

// prune deletes our oldest rotated files until the rest fit in room bytes. It returns
// those of the rest whose compression was cut short.
func (f *File) prune(room int64) (plain []string) {
	ours := map[string]bool{}
	for _, name := range slices.Backward(siblings(f.path, "-")) {
		if !f.ours[name] && !f.began(whole(name)) {
			continue
		}
		ours[name] = true
		room -= sizeOf(name) + sizeOf(name+".gz") + sizeOf(name+".gz.tmp")
		if room < 0 && f.config.Total > 0 {
			for _, form := range []string{name + ".gz.tmp", name + ".gz", name} {
				if err := os.Remove(form); err != nil && !errors.Is(err, fs.ErrNotExist) {
					f.config.Log.Error("cannot delete a rotated file", "error", err)
				}
			}
		} else if whole(name) == name {
			plain = append(plain, name)
		}
	}
	f.ours = ours
	return plain
}
