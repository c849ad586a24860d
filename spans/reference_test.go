package spans

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/testkit/golden"
)

func TestSpanReference(t *testing.T) {
	var page strings.Builder
	page.WriteString("<!-- Generated from semconv/spans.go and spans/fields.go by `go test ./spans -update`. -->\n\n# Span reference\n\n" +
		"[Traces](traces.md) shows how the spans fit together. Times are in seconds. What was not measured is absent, and so is a plain count of zero.\n")
	writeNames(t, &page)

	r, listed := &Request{Engine: new(Engine)}, map[attribute.Key]bool{"": true}
	var list func(*Table)
	list = func(table *Table) {
		for _, c := range table.Columns {
			if c.Kind == List {
				list(c.Items)
			} else if !listed[c.key] {
				if listed[c.key] = true; c.meaning == "" {
					t.Errorf("%s has no meaning", c.key)
				}
				fmt.Fprintf(&page, "- `%s`: %s\n", c.key, c.meaning)
			}
		}
	}
	for _, section := range []struct {
		heading string
		fields  func(*Table)
	}{
		{"On request, step and scheduler spans", r.Engine.identityFields},
		{"On request and scheduler spans", r.Engine.limitFields},
		{"On scheduler spans", r.Engine.fields},
		{"On request and step spans\n\nThe tally is what a span adds to the token counters, and can be summed over all spans: " +
			"a step has its members', and a request what happened outside a step.", func(t *Table) { r.Export.fields(t); r.Tally.fields(t) }},
		{"On request spans: what was asked, and how it ended", func(t *Table) { r.identityFields(t); r.endFields(t) }},
		{"On request spans: tokens and steps", func(t *Table) { r.tokenFields(t); r.spanFields(t) }},
		{"On request spans with a fingerprint", r.Cache.fields},
		{"On request spans: times\n\nThe budget's parts add up to the span, and so do the causes.", r.fields},
		{"On request spans: derived from those", (*derived)(r).fields},
		{"On step spans, and on events that describe a step", new(eventStep).fields},
		{"On step spans", new(Step).fields},
		{"On a loss", new(Loss).fields},
	} {
		fmt.Fprintf(&page, "\n## %s\n\n", section.heading)
		list(newTable(false, section.fields))
	}
	golden.Check(t, "../docs/reference-spans.md", page.String())
}

// writeNames lists the names that are in no table, with their comments.
func writeNames(t *testing.T, page *strings.Builder) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), "../semconv/spans.go", nil, parser.ParseComments)
	if err != nil {
		t.Fatal(err)
	}
	oneLine := func(comment *ast.CommentGroup) string { return strings.Join(strings.Fields(comment.Text()), " ") }
	for _, decl := range file.Decls {
		group, _ := decl.(*ast.GenDecl)
		if group == nil || group.Tok != token.CONST {
			continue
		}
		heading, rest, _ := strings.Cut(oneLine(group.Doc), ".")
		fmt.Fprintf(page, "\n## %s\n\n", heading)
		if rest != "" {
			fmt.Fprintf(page, "%s\n\n", rest[1:])
		}
		for _, spec := range group.Specs {
			constant := spec.(*ast.ValueSpec)
			text, found := strings.CutPrefix(oneLine(constant.Doc), constant.Names[0].Name+" ")
			if !found {
				t.Errorf("the comment of %s does not start with its name", constant.Names[0])
			}
			fmt.Fprintf(page, "- `%s` %s\n", strings.Trim(constant.Values[0].(*ast.BasicLit).Value, `"`), text)
		}
	}
}
