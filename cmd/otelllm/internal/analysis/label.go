package analysis

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// label names each run by its model, and by whatever else differs among them and some others.
func label(runs, others []*Run) {
	all := slices.Concat(runs, others)
	files := fileNames(all)
	facets := []func(*Run) string{
		func(r *Run) string { return files[r.file] },
		func(r *Run) string { return cmp.Or(r.Host, r.service) },
		func(r *Run) string {
			if r.Engine.Name == "" {
				return ""
			}
			return "engine " + r.Engine.Name
		},
	}
	facets = slices.DeleteFunc(facets, func(facet func(*Run) string) bool {
		return !slices.ContainsFunc(all, func(r *Run) bool { return facet(r) != facet(all[0]) })
	})
	taken := map[string]int{}
	for _, run := range runs {
		words := []string{human.Text(cmp.Or(run.Engine.Model, "unnamed model"))}
		for _, facet := range facets {
			if word := facet(run); word != "" {
				words = append(words, human.Text(word))
			}
		}
		run.Label = strings.Join(words, " · ")
		taken[run.Label]++
		if n := taken[run.Label]; n > 1 {
			run.Label += fmt.Sprintf(" (%d)", n)
		}
	}
}

// fileNames gives each file's stem or, if two files share one, each one's path.
func fileNames(runs []*Run) map[string]string {
	stems, paths, distinct := map[string]string{}, map[string]string{}, map[string]bool{}
	for _, run := range runs {
		stems[run.file], paths[run.file], distinct[stem(run.file)] = stem(run.file), run.file, true
	}
	if len(distinct) < len(paths) {
		return paths
	}
	return stems
}

// stem is a file's name without the endings that trace files have, or that of
// its folder if nothing else is left.
func stem(path string) string {
	name := filepath.Base(path)
	for _, ending := range []string{".gz", ".jsonl", ".json", ".traces"} {
		name = strings.TrimSuffix(name, ending)
	}
	if folder := filepath.Base(filepath.Dir(path)); name == "traces" && folder != "." {
		return folder
	}
	return name
}
