package rotate

import (
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// What follows the path in the names of files that were rotated, and of those that were set aside.
const (
	rotatedLayout = "-2006-01-02T15-04-05.000"
	asideLayout   = ".20060102T150405.000Z"
)

// earlierName matches both, and gives the name without the ending of compression, and the path.
var earlierName = regexp.MustCompile(`^((.+)(?:-\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{3}-(?:size|restart)|\.\d{8}T\d{6}\.\d{3}Z))(?:\.gz|\.gz\.tmp)?$`)

// Files yields the files that were rotated from path, oldest first, and then
// path itself unless it is empty or missing. If there are none it yields path in
// any case. Open each as it comes, since a writer may still be rotating them.
func Files(path string) iter.Seq[string] { return filesAfter(nil, path) }

// All is [Files], after those that were found at path and set aside.
func All(path string) iter.Seq[string] { return filesAfter(siblings(path, "."), path) }

func filesAfter(aside []string, path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		names, last := aside, ""
		for {
			for _, name := range names {
				if form := whole(name); form != "" && !yield(form) {
					return
				}
			}
			names = slices.DeleteFunc(siblings(path, "-"), func(name string) bool { return name <= last })
			if len(names) == 0 {
				break
			}
			last = names[len(names)-1]
		}
		if last == "" || sizeOf(path) > 0 {
			yield(path)
		}
	}
}

// Earlier returns the files that were set aside or rotated from path, which a reader
// takes with it.
func Earlier(path string) []string {
	return slices.DeleteFunc(slices.Collect(All(path)), func(name string) bool { return name == path })
}

// Distinct leaves out the paths that [All] yields for another of them, as
// when a shell has expanded FILE*, and those that are named twice.
func Distinct(paths []string) (distinct []string) {
	named, seen := map[string]bool{}, map[string]bool{}
	for _, path := range paths {
		named[identity(path)] = true
	}
	for _, path := range paths {
		id := identity(path)
		if match := earlierName.FindStringSubmatch(id); match != nil {
			id = match[1]
			seen[id] = seen[id] || named[match[2]]
		}
		if !seen[id] {
			distinct, seen[id] = append(distinct, path), true
		}
	}
	return distinct
}

// siblings returns the earlier files of path whose time follows that separator, in
// order of time and without the endings of compression.
func siblings(path, separator string) (names []string) {
	dir, base := filepath.Split(resolve(path))
	entries, _ := os.ReadDir(filepath.Clean(dir)) // a folder that cannot be listed shows none
	for _, entry := range entries {
		if path == "-" || !strings.HasPrefix(entry.Name(), base+separator) {
			continue
		}
		if match := earlierName.FindStringSubmatch(entry.Name()); match != nil && match[2] == base {
			names = append(names, dir+match[1])
		}
	}
	return slices.Compact(names)
}

// whole returns the form of a sibling that has all its lines, or "". The plain one
// is there until the compressed one is complete.
func whole(name string) string {
	for _, form := range []string{name, name + ".gz"} {
		if _, err := os.Stat(form); err == nil {
			return form
		}
	}
	return ""
}

func sizeOf(path string) int64 {
	if info, err := os.Stat(path); err == nil {
		return info.Size()
	}
	return 0
}

// resolve follows symbolic links, so that a file is rotated and not the link to it.
func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

func identity(path string) string {
	if absolute, err := filepath.Abs(path); err == nil && path != "-" {
		return resolve(absolute)
	}
	return path
}
