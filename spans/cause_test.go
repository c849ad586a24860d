package spans

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/internal/testkit/golden"
)

func TestEachCauseHasAWholeRow(t *testing.T) {
	colours := map[string]bool{}
	for i, cause := range Causes() {
		row := cause.Info()
		if cause.Index() != i || row.Meaning == "" || row.Phrase == "" || !strings.HasSuffix(row.Remedy, ".") || row.External && !row.Stated ||
			colours[row.Colour] || !regexp.MustCompile(`^#[0-9a-f]{6}$`).MatchString(row.Colour) {
			t.Errorf("row %d is %+v", i, row)
		}
		colours[row.Colour] = true
	}
	later := Cause("from_a_later_release")
	if row := later.Info(); later.Index() != CauseUnknown.Index() || row.Stated || row.Phrase != string(later) {
		t.Errorf("a cause that is not in the table has the index %d and the row %+v", later.Index(), row)
	}
}

func TestCauseReference(t *testing.T) {
	var page strings.Builder
	page.WriteString("<!-- Generated from spans/cause.go by `go test ./spans -update`. -->\n\n# Cause reference\n\n" +
		"[Causes](causes.md) says how they are found. An engine may state those marked † as why a request waits.\n\n| cause | time | remedy |\n|---|---|---|\n")
	for _, cause := range Causes() {
		row, mark := cause.Info(), ""
		if row.Stated {
			mark = " †"
		}
		fmt.Fprintf(&page, "| `%s`%s | %s | %s |\n", cause, mark, row.Meaning, row.Remedy)
	}
	page.WriteString("\nA `stall`, a `slowdown` or a `cache_miss` may have a `reason`, with a remedy of its own.\n\n| reason | is | remedy |\n|---|---|---|\n")
	for _, row := range reasonTable {
		fmt.Fprintf(&page, "| `%s` | %s | %s |\n", row.Name, row.Phrase, row.Remedy)
	}
	golden.Check(t, "../docs/reference-causes.md", page.String())
}
