package export

import (
	"encoding/csv"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestOnlyFormulasAreChanged(t *testing.T) {
	for text, want := range map[string]string{
		"a;=2+2;":        "a;'=2+2;",
		"@x, -1":         "'@x,' -1",
		`a;"=1"`:         `a;'"=1"`,
		"chatcmpl-1;a=b": "chatcmpl-1;a=b",
	} {
		if got := defuse(text); got != want {
			t.Errorf("defuse(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestNoCellIsAFormulaAtAnySeparator(t *testing.T) {
	alphabet, random := []rune("a,;\t\n\r \"'=+-@＝"), rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var cells []string
		for range 2 {
			text := make([]rune, random.IntN(6))
			for i := range text {
				text[i] = alphabet[random.IntN(len(alphabet))]
			}
			cells = append(cells, cell(string(text)))
		}
		var line strings.Builder
		if err := csv.NewWriter(&line).WriteAll([][]string{cells}); err != nil {
			t.Fatal(err)
		}
		for _, cell := range strings.FieldsFunc(line.String(), func(c rune) bool { return strings.ContainsRune(",;\t\r\n", c) }) {
			if strings.IndexAny(strings.TrimLeft(cell, ` "`), formulaSigns) == 0 {
				t.Fatalf("the line %q has the formula %q", line.String(), cell)
			}
		}
	}
}
