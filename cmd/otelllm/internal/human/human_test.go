package human

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestWords(t *testing.T) {
	for _, test := range []struct{ got, want string }{
		{Duration(0), "0 s"},
		{Duration(1234), "1.23 µs"},
		{Duration(999_700), "1 ms"},
		{Duration(412_400_000), "412 ms"},
		{Duration(99_960_000), "100 ms"},
		{Duration(999_700_000), "1 s"},
		{Duration(time.Hour), "60 min"},
		{Duration(-1500 * time.Millisecond), "-1.5 s"},
		{Of(1.2, "token"), "1 token"},
		{Of(7900, "token"), "7,900 tokens"},
		{Percent(0), "0%"},
		{Percent(0.001), "<1%"},
		{Percent(0.999), ">99%"},
		{Text("模型 <b>"), "模型 <b>"},
		{Text("a\x1b[2J\n"), `"a\x1b[2J\n"`},
		{Text("\u009b\u202e"), `"\u009b\u202e"`},
		{Text("\x9b"), `"\x9b"`},
	} {
		if test.got != test.want {
			t.Errorf("got %q, want %q", test.got, test.want)
		}
	}
}

func TestAnObjectIsOneSafeLine(t *testing.T) {
	var out strings.Builder
	err := Object{
		{"gone", IfSet("")}, {"z", 1100 * time.Millisecond}, {"nan", math.NaN()}, {"none", OrNull(0)},
		{"a", Each([]string{"\u009b\n", "é"}, func(s string) Object { return Object{{"id", s}} })}, {"empty", Each(nil, Text)},
	}.WriteLine(&out)
	const want = `{"z":1.1,"nan":null,"none":null,"a":[{"id":"\u009b\n"},{"id":"é"}],"empty":[]}` + "\n"
	if err != nil || out.String() != want {
		t.Errorf("got %s and %v, want %s", &out, err, want)
	}
}

func TestAValueThatJSONCannotHoldIsAnErrorAndNotUnknown(t *testing.T) {
	var out strings.Builder
	err := Object{{"budget_s", map[string]float64{"queue": 1, "decode": math.Inf(1)}}, {"id", "a"}}.WriteLine(&out)
	if err == nil || out.Len() > 0 {
		t.Errorf("got %q and %v, want only an error", &out, err)
	}
}

func TestColumnsCountCellsAndNotBytes(t *testing.T) {
	got := strings.Join(Columns("lr", [][]string{{"日本", "1", "22"}, {"a", "333", "4"}, {"b"}}), "|")
	if want := "日本    1  22|a     333   4|b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
