package historyfile

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

const (
	extension = ".parquet"
	dayLayout = "day=2006-01-02"
	// draft ends the name of a file that is being written. It also begins with a dot, which
	// hides it from pandas and Spark.
	draft = ".draft"
)

// ours matches the paths of the files that a writer makes, within its folder.
var ours = regexp.MustCompile(`^((?:requests|steps)/day=\d{4}-\d\d-\d\d|open)/\.?(\d{6}-[a-z2-7]{16}-\d+)\.(parquet|parquet\.draft|lock)$`)

// A Listed file is a table's, by its name.
type Listed struct {
	Path  string
	Table Table
	// Key is the same in each copy of the file. Keys sort by time.
	Key string
	// Day is zero for the open table. Nothing in the file ended after it.
	Day time.Time
}

// List returns the files of a history, or of any number of them below one folder. It
// tells warn of the folders that it cannot read.
func List(dir string, warn func(error)) (files []Listed) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			warn(&fs.PathError{Op: "read", Path: filepath.Join(dir, path), Err: errors.Unwrap(err)})
		}
		if err == nil && filepath.Ext(path) == extension {
			if file, ok := Name(filepath.Join(dir, path)); ok {
				files = append(files, file)
			}
		}
		return nil
	})
	return files
}

// Name returns what a path says of its file, if that is where a writer would put one.
func Name(path string) (file Listed, ok bool) {
	absolute, _ := filepath.Abs(path) // Without a working directory, nothing matches.
	parent, name := filepath.Dir(absolute), filepath.Base(absolute)
	folder, table := filepath.Base(parent), Open
	day, err := time.Parse(dayLayout, folder)
	if err == nil {
		table = Table(filepath.Base(filepath.Dir(parent)))
		folder = string(table) + "/" + folder
	}
	return Listed{Path: path, Table: table, Day: day, Key: day.Format(time.DateOnly) + name + string(table)}, ours.MatchString(folder + "/" + name)
}

// replace puts a file in place in one step. Only a durable one is sure to outlive a loss of power.
func replace(path string, content []byte, durable bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	unfinished := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+draft)
	file, err := os.OpenFile(unfinished, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(content); err == nil && durable {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close()); err == nil {
		err = os.Rename(unfinished, path)
	}
	if err != nil {
		_ = os.Remove(unfinished) // The first error says more.
	}
	return err
}

// A segmentOnDisk is the files of one name, which go together.
type segmentOnDisk struct {
	paths   []string
	bytes   int64
	written time.Time
}

// trim deletes the oldest segments of any writer, until all that are left fit in bytes.
func trim(dir string, bytes int64) {
	byName := map[string]*segmentOnDisk{}
	var segments []*segmentOnDisk
	var total int64
	root := os.DirFS(dir)
	inDays, _ := fs.Glob(root, "*/day=*/*") // The patterns are well formed.
	open, _ := fs.Glob(root, string(Open)+"/*")
	for _, path := range append(inDays, open...) {
		match := ours.FindStringSubmatch(path)
		info, err := fs.Lstat(root, path)
		if match == nil || err != nil || !info.Mode().IsRegular() {
			continue
		}
		s := byName[match[2]]
		if s == nil {
			s = new(segmentOnDisk)
			byName[match[2]], segments = s, append(segments, s)
		}
		s.paths, s.bytes, total = append(s.paths, filepath.Join(dir, path)), s.bytes+info.Size(), total+info.Size()
		if info.ModTime().After(s.written) {
			s.written = info.ModTime()
		}
	}
	slices.SortStableFunc(segments, func(a, b *segmentOnDisk) int { return a.written.Compare(b.written) })
	for _, s := range segments {
		if total <= bytes {
			return
		}
		if slices.ContainsFunc(s.paths, func(path string) bool { return filepath.Ext(path) == lockExtension && isHeld(path) }) {
			continue
		}
		for _, path := range s.paths {
			// Another writer may have been quicker, and a day's folder stays while it has a file.
			_ = os.Remove(path)
			_ = os.Remove(filepath.Dir(path))
		}
		total -= s.bytes
	}
}
