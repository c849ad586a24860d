package historyfile

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	extension = ".parquet"
	dayLayout = "day=2006-01-02"
	// draft ends the name of a file that is being written. It also begins with a dot, which
	// hides it from pandas and Spark.
	draft = ".draft"
	// exported begins the id in the names of a [Copier]'s files.
	exported = "copy"
)

// ours matches the paths of the files that a writer makes, within its folder.
var ours = regexp.MustCompile(`^((?:requests|steps)/day=\d{4}-\d\d-\d\d|open)/\.?(\d{6}-[a-z2-7]{16}-\d+)\.(parquet|parquet\.draft|lock)$`)

// A Listed file is a table's, by its name.
type Listed struct {
	// Origin is the folder or file that was named.
	Origin, Path string
	Table        Table
	// Day is zero for the open table. All in the file ended on it.
	Day time.Time
	// key is the same in each copy of the file. Keys sort by time.
	key string
	// root is the folder of the file's history.
	root string
}

// List returns the files of some histories, each once and in order of time, after those of the open
// table. An origin is one file, or a folder with any number of histories below it. List tells
// warn of the folders that it cannot read.
func List(origins []string, warn func(error)) (distinct []Listed) {
	var files []Listed
	for _, origin := range origins {
		if info, err := os.Stat(origin); err == nil && !info.IsDir() {
			file, _ := locate(origin, origin)
			files = append(files, file)
			continue
		}
		_ = fs.WalkDir(os.DirFS(origin), ".", func(path string, _ fs.DirEntry, err error) error {
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				warn(&fs.PathError{Op: "read", Path: filepath.Join(origin, path), Err: errors.Unwrap(err)})
			}
			if err == nil && filepath.Ext(path) == extension {
				if file, inPlace := locate(origin, filepath.Join(origin, path)); inPlace {
					files = append(files, file)
				}
			}
			return nil
		})
	}
	slices.SortStableFunc(files, func(a, b Listed) int { return strings.Compare(a.key, b.key) })
	for _, file := range files {
		if last := len(distinct) - 1; last < 0 || distinct[last].key != file.key {
			distinct = append(distinct, file)
		} else if slices.Compare(freshness(file.Path), freshness(distinct[last].Path)) > 0 {
			distinct[last] = file
		}
	}
	return distinct
}

// locate returns what a path says of its file, and whether that is where a writer would put one.
func locate(origin, path string) (file Listed, inPlace bool) {
	absolute, _ := filepath.Abs(path) // Without a working directory, nothing matches.
	parent, name := filepath.Dir(absolute), filepath.Base(absolute)
	folder := filepath.Base(parent)
	file = Listed{Origin: origin, Path: path, Table: Open, key: absolute}
	if day, err := time.Parse(dayLayout, folder); err == nil {
		parent = filepath.Dir(parent)
		file.Day, file.Table = day, Table(filepath.Base(parent))
		folder = string(file.Table) + "/" + folder
	}
	if inPlace = ours.MatchString(folder + "/" + name); inPlace {
		file.root, file.key = filepath.Dir(parent), file.Day.Format(time.DateOnly)+name+string(file.Table)
	}
	return file, inPlace
}

// freshness ranks the copies of a file, which may have grown or been damaged since one was made.
func freshness(path string) (rank []int64) {
	_ = Read(path, func(f *File) error { // A damaged one ranks last.
		rank = []int64{f.Last.UnixMicro(), f.table.NumRows()}
		if f.Died(path) { // Only the original shows that.
			rank = append(rank, 1)
		}
		return nil
	})
	return rank
}

// MayOverlap reports whether a record may be in two files, as it is in a history and in an export of that.
func MayOverlap(files []Listed) bool {
	return slices.ContainsFunc(files, func(f Listed) bool { return strings.Contains(f.key, "-"+exported) }) &&
		slices.ContainsFunc(files, func(f Listed) bool { return f.root != files[0].root })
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
