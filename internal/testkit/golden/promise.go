package golden

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// Promise holds a list of released names to the file at path. A line of the file
// must still be in the list, with or without -update: that only adds new lines.
func Promise(t testing.TB, path string, current []string) {
	t.Helper()
	file, err := os.ReadFile(path)
	if err != nil && !*update {
		t.Fatal(err)
	}
	all := slices.Clone(current)
	for line := range strings.Lines(string(file)) {
		if line = strings.TrimSuffix(line, "\n"); !slices.Contains(current, line) {
			t.Errorf("%s: this was released, and is gone or changed:\n\t%s", path, line)
			all = append(all, line)
		}
	}
	slices.Sort(all)
	Check(t, path, strings.Join(slices.Compact(all), "\n")+"\n")
}
