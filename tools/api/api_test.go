package api

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

const module = "github.com/otelllm/otelllm-go"

var (
	record = flag.String("record", "", "store the API of the checkout as the release of this `name`")
	from   = flag.String("from", "../..", "the `checkout` to read")
)

// publicPackages loads all that a program can import, the connector included.
func publicPackages(t *testing.T) (public []*packages.Package) {
	t.Helper()
	for dir, patterns := range map[string][]string{
		".":                {"./semconv/...", "./spans/...", "./bridge/...", "./otelllm/..."},
		"bridge/connector": {"./..."},
	} {
		config := packages.Config{
			Dir: filepath.Join(*from, dir), Mode: packages.NeedName | packages.NeedTypes,
		}
		if *record != "" {
			config.BuildFlags = []string{"-trimpath"}
		}
		loaded, err := packages.Load(&config, patterns...)
		if err != nil || packages.PrintErrors(loaded) > 0 {
			t.Fatalf("cannot load %s: %v", config.Dir, err)
		}
		for _, pkg := range loaded {
			if !strings.Contains(pkg.PkgPath+"/", "/internal/") {
				public = append(public, pkg)
			}
		}
	}
	return public
}

// A package's file is named for its path within the module, with + for a slash.
func fileName(path string) string {
	return strings.ReplaceAll(strings.TrimPrefix(path, module+"/"), "/", "+") + ".export"
}

func TestReleasedProgramsStillCompile(t *testing.T) {
	current := map[string]*types.Package{}
	for _, pkg := range publicPackages(t) {
		current[fileName(pkg.PkgPath)] = pkg.Types
		if *record != "" {
			store(t, filepath.Join("testdata", *record, fileName(pkg.PkgPath)), pkg)
		}
	}
	files, _ := filepath.Glob("testdata/*/*.export")
	if len(files) == 0 {
		t.Fatal("no release is stored in testdata")
	}
	for _, file := range files {
		now := current[filepath.Base(file)]
		if now == nil {
			t.Errorf("%s: the package is gone", file)
			continue
		}
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		released, err := gcexportdata.Read(bytes.NewReader(data), token.NewFileSet(), map[string]*types.Package{}, now.Path())
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		for _, message := range breaks(released, now) {
			t.Errorf("%s: %s", file, message)
		}
	}
}

func store(t *testing.T, file string, pkg *packages.Package) {
	t.Helper()
	var data bytes.Buffer
	err := errors.Join(gcexportdata.Write(&data, pkg.Fset, pkg.Types), os.MkdirAll(filepath.Dir(file), 0o777))
	if err := errors.Join(err, os.WriteFile(file, data.Bytes(), 0o666)); err != nil {
		t.Fatal(err)
	}
}

func breaks(released, now *types.Package) (messages []string) {
	for _, change := range apidiff.Changes(released, now).Changes {
		if !change.Compatible {
			messages = append(messages, change.Message)
		}
	}
	// apidiff ignores struct tags, but ours name JSON fields and Collector settings.
	current := tags(now)
	for field, tag := range tags(released) {
		if current[field] != tag {
			messages = append(messages, fmt.Sprintf("%s: tag changed from %#q to %#q", field, tag, current[field]))
		}
	}
	return messages
}

// tags returns those of a package's exported structs, by Type.Field.
func tags(pkg *types.Package) map[string]string {
	found := map[string]string{}
	for _, name := range pkg.Scope().Names() {
		fields, ok := pkg.Scope().Lookup(name).Type().Underlying().(*types.Struct)
		for i := 0; ok && token.IsExported(name) && i < fields.NumFields(); i++ {
			if tag := fields.Tag(i); tag != "" {
				found[name+"."+fields.Field(i).Name()] = tag
			}
		}
	}
	return found
}

func TestEachKindOfBreakIsCaught(t *testing.T) {
	const source = "package p; const Key = `a`; type Info struct{ ID string `json:\"id\"` }; type Sink interface{ Step() }; func New(Info) {}"
	compile := func(source string) *types.Package {
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, "p.go", source, 0)
		if err != nil {
			t.Fatal(err)
		}
		pkg, err := new(types.Config).Check("p", positions, []*ast.File{file}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return pkg
	}
	for _, tc := range []struct{ old, new, want string }{
		{"struct{", "struct{ Tenant string;", ""},
		{"struct{", "struct{ aliases []string;", "comparable"},
		{"`a`", "`b`", "Key: value changed"},
		{`"id"`, `"ID"`, "Info.ID: tag changed"},
		{"Step()", "Step(); Fault()", "Sink.Fault: added"},
		{"New(Info)", "New(Info, ...int)", "New: changed"},
		{"func New", "func Make", "New: removed"},
	} {
		got := strings.Join(breaks(compile(source), compile(strings.Replace(source, tc.old, tc.new, 1))), "\n")
		if !strings.Contains(got, tc.want) || tc.want == "" && got != "" {
			t.Errorf("with %s for %s: got %q, want %q", tc.new, tc.old, got, tc.want)
		}
	}
}
