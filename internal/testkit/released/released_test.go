package released

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/internal/testkit/golden"
	"github.com/otelllm/otelllm-go/semconv"
)

var publicPackages = []string{
	"semconv", "spans", "bridge", "bridge/connector", "otelllm", "otelllm/setup", "otelllm/logs", "otelllm/llmhttp",
}

func TestGoAPI(t *testing.T) {
	var api []string
	for _, pkg := range publicPackages {
		paths, _ := filepath.Glob(filepath.Join("../../..", pkg, "*.go"))
		for _, path := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			if strings.HasSuffix(path, "_test.go") || !ast.FileExports(file) {
				continue
			}
			for _, decl := range file.Decls {
				for _, line := range describe(decl) {
					api = append(api, pkg+": "+line)
				}
			}
		}
	}
	golden.Promise(t, "testdata/api.txt", api)
}

// describe gives a line for each thing in a declaration that a program can use.
func describe(decl ast.Decl) (lines []string) {
	if fn, ok := decl.(*ast.FuncDecl); ok {
		name := fn.Name.Name
		if fn.Recv != nil {
			receiver := types.ExprString(fn.Recv.List[0].Type)
			if !ast.IsExported(strings.TrimPrefix(receiver, "*")) {
				return nil
			}
			name = "(" + receiver + ")." + name
		}
		return []string{"func " + name + strings.TrimPrefix(typeOf(fn.Type), "func")}
	}
	group := decl.(*ast.GenDecl)
	for i, spec := range group.Specs {
		switch spec := spec.(type) {
		case *ast.ValueSpec:
			value := fmt.Sprint(i)
			if len(spec.Values) > 0 {
				value = types.ExprString(spec.Values[0])
			}
			lines = append(lines, fmt.Sprintf("%s %s = %s", group.Tok, spec.Names[0], value))
		case *ast.TypeSpec:
			lines = append(lines, describeType(spec)...)
		}
	}
	return lines
}

func describeType(spec *ast.TypeSpec) []string {
	name := "type " + spec.Name.Name + " "
	fields, ok := spec.Type.(*ast.StructType)
	if !ok {
		return []string{name + typeOf(spec.Type)}
	}
	lines := []string{name + "struct"}
	for _, field := range fields.Fields.List {
		kind := typeOf(field.Type)
		if field.Tag != nil {
			kind += " " + field.Tag.Value
		}
		if field.Names == nil {
			lines = append(lines, name+"embeds "+kind)
		}
		for _, id := range field.Names {
			lines = append(lines, name+"has "+id.Name+" "+kind)
		}
	}
	return lines
}

// typeOf leaves out the names of parameters, which no caller depends on.
func typeOf(expr ast.Expr) string {
	ast.Inspect(expr, func(node ast.Node) bool {
		if fn, ok := node.(*ast.FuncType); ok {
			fn.Params, fn.Results = unnamed(fn.Params), unnamed(fn.Results)
		}
		return true
	})
	return types.ExprString(expr)
}

func unnamed(list *ast.FieldList) *ast.FieldList {
	out := new(ast.FieldList)
	for i := 0; list != nil && i < len(list.List); i++ {
		for range max(len(list.List[i].Names), 1) {
			out.List = append(out.List, &ast.Field{Type: list.List[i].Type})
		}
	}
	return out
}

func TestMetrics(t *testing.T) {
	var lines []string
	for _, m := range semconv.Metrics() {
		lines = append(lines, fmt.Sprintf("%s %s %v %v", m.Name, m.Kind, m.Labels, m.Buckets))
	}
	golden.Promise(t, "testdata/metrics.txt", lines)
}
