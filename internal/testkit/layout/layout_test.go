package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	root   = "../../.."
	module = "github.com/otelllm/otelllm-go/"
)

// An edge is one file's import of a package of ours. Both ends are folders.
type edge struct {
	file, from, to string
	inTest         bool
}

// edges reads the source, so as to cover every module and build tag.
func edges(t *testing.T) (all []edge) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(root), ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && file != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata" || file == "out") {
			return fs.SkipDir
		}
		if err != nil || path.Ext(file) != ".go" {
			return err
		}
		source, err := parser.ParseFile(token.NewFileSet(), path.Join(root, file), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range source.Imports {
			if to, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ours {
				all = append(all, edge{file: file, from: path.Dir(file), to: to, inTest: strings.HasSuffix(file, "_test.go")})
			}
		}
		return nil
	})
	if err != nil || len(all) == 0 {
		t.Fatalf("found %d imports, and the error %v", len(all), err)
	}
	return all
}

// within reports whether dir is one of the trees, or below one.
func within(dir string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(dir+"/", tree+"/") })
}

// mayImport gives, for the code of each tree but its tests, the other trees that it
// may import. The first tree that holds a folder decides.
var mayImport = []struct{ tree, others string }{
	{"semconv", ""},
	{"spans", "semconv"},
	{"bridge/connector", "semconv spans bridge internal/text internal/twins"},
	{"bridge", "semconv spans internal/text"},
	{"otelllm/setup", "semconv spans bridge otelllm internal/text internal/rotate internal/otlpjson"},
	{"otelllm/recorder", "semconv spans otelllm internal/recorderwire internal/pack internal/text"},
	{"otelllm/history", "semconv spans otelllm internal/historyfile"},
	{"otelllm/internal/tap", "spans otelllm internal/recorderwire internal/pack"},
	{"otelllm", "semconv spans internal/pack internal/text internal/stepmodel"},
	{"internal/stepmodel", ""},
	{"internal/text", ""},
	{"internal/testkit", "semconv spans bridge otelllm internal"},
	{"internal", "semconv spans otelllm"},
	{"cmd", "semconv spans bridge otelllm internal"},
	{"examples", "semconv spans bridge otelllm internal/text internal/outfile internal/rotate"},
	{"bench", "semconv spans bridge otelllm"},
	{"collector-config", "semconv"},
	{"e2e", "semconv spans bridge otelllm internal"},
}

func TestWhoMayImportWhat(t *testing.T) {
	for _, e := range edges(t) {
		i := slices.IndexFunc(mayImport, func(rule struct{ tree, others string }) bool { return within(e.from, rule.tree) })
		switch {
		case e.inTest:
		case i < 0:
			t.Errorf("%s is in a tree that has no rule yet", e.file)
		case within(e.to, "internal/testkit") && !within(e.from, "internal/testkit", "e2e"):
			t.Errorf("%s imports %s, which is for tests", e.file, e.to)
		case !within(e.to, append(strings.Fields(mayImport[i].others), mayImport[i].tree)...):
			t.Errorf("%s imports %s, but %s may import only [%s]", e.file, e.to, mayImport[i].tree, mayImport[i].others)
		}
	}
}

// A package that one tree alone uses, even counting tests, belongs in that tree.
func TestInternalHoldsOnlyWhatIsShared(t *testing.T) {
	importers := map[string][]string{}
	for _, e := range edges(t) {
		importers[e.to] = append(importers[e.to], e.from)
	}
	for _, pkg := range slices.Sorted(maps.Keys(importers)) {
		if !within(pkg, "internal") {
			continue
		}
		trees := map[string]bool{}
		for users := []string{pkg}; len(users) > 0; users = users[1:] {
			if tree, _, _ := strings.Cut(users[0], "/"); tree != "internal" {
				trees[tree] = true
			} else if !trees[users[0]] {
				trees[users[0]] = true
				users = append(users, importers[users[0]]...)
			}
		}
		maps.DeleteFunc(trees, func(tree string, _ bool) bool { return within(tree, "internal") })
		if len(trees) < 2 {
			t.Errorf("%s is used only by %v, and belongs there", pkg, slices.Sorted(maps.Keys(trees)))
		}
	}
}

// An engine that imports a package builds all that it depends on, however far down.
func TestTheSDKStaysLight(t *testing.T) {
	const (
		tools     = `go.opentelemetry.io/collector|github.com/spf13`
		parquet   = `|github.com/parquet-go`
		exporters = tools + parquet + `|go.opentelemetry.io/otel/exporters|google.golang.org/|github.com/prometheus`
		sdk       = exporters + `|go.opentelemetry.io/otel/sdk`
	)
	for pkg, banned := range map[string]string{
		"semconv": sdk, "spans": sdk, "otelllm": sdk, "otelllm/llmhttp": sdk, "otelllm/logs": sdk, "otelllm/recorder": sdk,
		"otelllm/history": tools + `|go.opentelemetry.io/otel/exporters`, "bridge": exporters, "otelllm/setup": tools + parquet,
	} {
		deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+pkg).CombinedOutput()
		if err != nil {
			t.Fatalf("go list: %v\n%s", err, deps)
		}
		if found := regexp.MustCompile(`(?m)^(` + banned + `).*`).Find(deps); found != nil {
			t.Errorf("%s depends on %s", pkg, found)
		}
	}
}
