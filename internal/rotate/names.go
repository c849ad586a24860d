package rotate

import (
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// The times in the names of files that were rotated, and of those that were set aside.
const (
	rotatedLayout = "2006-01-02T15-04-05.000"
	asideLayout   = "20060102T150405.000Z"
)

var (
	// rotatedName matches FILE-TIME-REASON, also while and after it is compressed.
	rotatedName = regexp.MustCompile(`^((.+)-\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{3}-(?:size|restart))(\.gz|\.gz\.tmp)?$`)
	asideName   = regexp.MustCompile(`^((.+)\.\d{8}T\d{6}\.\d{3}Z)$`)
)

// Files yields the files that were rotated from path, oldest first, and then
// path itself unless it is empty or missing. If there are none it yields path in
// any case. Open each as it comes, since a writer may still be rotating them.
func Files(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		last := ""
		for {
			names := slices.DeleteFunc(siblings(path, rotatedName), func(name string) bool { return name <= last })
			if len(names) == 0 {
				break
			}
			for _, last = range names {
				for _, name := range []string{last + ".gz", last} {
					if _, err := os.Stat(name); err == nil {
						if !yield(name) {
							return
						}
						break
					}
				}
			}
		}
		if info, err := os.Stat(path); last == "" || err == nil && info.Size() > 0 {
			yield(path)
		}
	}
}

// All is [Files], after those that were found at path and set aside.
func All(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, name := range siblings(path, asideName) {
			if !yield(name) {
				return
			}
		}
		Files(path)(yield)
	}
}

// Earlier returns the files that were set aside or rotated from path, which a reader
// takes with it.
func Earlier(path string) []string {
	return slices.DeleteFunc(slices.Collect(All(path)), func(name string) bool { return name == path })
}

// Distinct leaves out the paths that [All] yields for another of them, as
// when a shell has expanded FILE*, and those that are named twice.
func Distinct(paths []string) []string {
	named := map[string]bool{}
	for _, path := range paths {
		named[identity(path)] = true
	}
	var distinct []string
	seen := map[string]bool{}
	for _, path := range paths {
		id := identity(path)
		for _, pattern := range []*regexp.Regexp{rotatedName, asideName} {
			if match := pattern.FindStringSubmatch(id); match != nil {
				id = match[1]
				seen[id] = seen[id] || named[match[2]]
			}
		}
		if strings.HasSuffix(path, ".gz.tmp") && named[id] {
			continue
		}
		if !seen[id] {
			distinct, seen[id] = append(distinct, path), true
		}
	}
	return distinct
}

// siblings returns the paths beside path that a pattern derives from it, in
// order of time and without the endings of compression.
func siblings(path string, pattern *regexp.Regexp) []string {
	if path == "-" {
		return nil
	}
	dir, base := filepath.Split(resolve(path))
	entries, _ := os.ReadDir(filepath.Clean(dir)) // a folder that cannot be listed shows none
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), base) {
			continue
		}
		if match := pattern.FindStringSubmatch(entry.Name()); match != nil && match[2] == base {
			names = append(names, dir+match[1])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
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
