package workload

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/text/lines"
)

// The same two requests in each format.
const (
	header   = "TIMESTAMP,ContextTokens,GeneratedTokens\n"
	row1     = "2025-03-14 09:00:59.7500000,600,40\n"
	row2     = "2025-03-14 09:01:01.0000000,30,7\n"
	azure    = header + row1 + row2
	mooncake = `{"timestamp": 500, "input_length": 600, "output_length": 40, "hash_ids": [0, 9]}
{"timestamp": 1750, "input_length": 30, "output_length": 7, "hash_ids": [4]}
`
	bailian = `{"chat_id": 0, "parent_chat_id": -1, "timestamp": 0.5, "input_length": 60, "output_length": 40, "hash_ids": [0, 1, 2, 3]}
{"chat_id": 1, "parent_chat_id": 0, "timestamp": 1.75, "input_length": 30, "output_length": 7, "hash_ids": [0, 4]}
`
)

var (
	wantAzure    = []Request{{0, 600, 40, nil, 0}, {1250 * time.Millisecond, 30, 7, nil, 0}}
	wantMooncake = []Request{{0, 600, 40, []int64{0, 9}, 512}, {1250 * time.Millisecond, 30, 7, []int64{4}, 512}}
)

func readText(t *testing.T, text string) (requests []Request, warnings []error, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "w")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	requests, err = Read(path, func(err error) { warnings = append(warnings, err) })
	return requests, warnings, err
}

func gzipped(text string) string {
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	_, _ = w.Write([]byte(text))
	w.Close()
	return buf.String()
}

func replace(text string, oldnew ...string) string {
	return strings.NewReplacer(oldnew...).Replace(text)
}

func TestReadsFilesAsPeopleSaveThem(t *testing.T) {
	for _, tc := range []struct {
		name, text string
		want       []Request
	}{
		{"csv", azure, wantAzure},
		{"gzip", gzipped(azure), wantAzure},
		{"byte order mark and CRLF", "\ufeff" + replace(azure, "\n", "\r\n"), wantAzure},
		{"bare CR", replace(azure, "\n", "\r"), wantAzure},
		{"no last newline", strings.TrimSpace(azure), wantAzure},
		{"semicolons", replace(azure, ",", ";"), wantAzure},
		{"tabs", replace(azure, ",", "\t"), wantAzure},
		{"spaces", replace(azure, ",", " , "), wantAzure},
		{"quotes", replace(azure, ",600,", `,"600",`, "TIMESTAMP", `"TIMESTAMP"`), wantAzure},
		{"title", "sep=,\nLast week's \"chat\" traffic\n\n" + azure, wantAzure},
		{"empty rows", header + row1 + ",,\n\n" + row2 + ",,\n", wantAzure},
		{"header in words", replace(azure, "TIMESTAMP", "timestamp", "Tokens", " tokens"), wantAzure},
		{"other columns", "GeneratedTokens,x,TIMESTAMP,ContextTokens\n40,,2025-03-14 09:00:00,600\n7,,2025-03-14 09:00:01.25,30\n", wantAzure},
		{"spreadsheet numbers", replace(azure, ",600,", ",6.0E+02,", ",7", ",7.0"), wantAzure},
		{"ISO dates", replace(azure, "14 09", "14T09"), wantAzure},
		{"zones", replace(azure, "7500000", "75+00:00", "09:01:01.0000000", "10:01:01+01:00"), wantAzure},
		{"dotted dates", replace(azure, "2025-03-14", "14.03.2025"), wantAzure},
		{"out of order", header + row2 + row1, wantAzure},
		{"json lines", mooncake, wantMooncake},
		{"json lines, gzip and CRLF", gzipped(replace(mooncake, "\n", "\r\n\r\n")), wantMooncake},
		{"json lines in seconds, with small blocks", bailian, []Request{{0, 60, 40, []int64{0, 1, 2, 3}, 16}, {1250 * time.Millisecond, 30, 7, []int64{0, 4}, 16}}},
		{"json floats and strings", replace(mooncake, "600", `"600"`, "1750", "1750.0", "9]", "9.0]"), wantMooncake},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, warnings, err := readText(t, tc.text)
			if err != nil || warnings != nil || !reflect.DeepEqual(got, tc.want) {
				t.Errorf("Read(%q) = %v, %v, warnings %v; want %v", tc.text, got, err, warnings, tc.want)
			}
		})
	}
}

func TestErrorsNameTheLineAndCause(t *testing.T) {
	for _, tc := range []struct{ name, text, want string }{
		{"empty", "", "w: not a workload"},
		{"another table", "a,b\n1,2\n", "w: not a workload"},
		{"no rows", header, "w: the workload has no requests"},
		{"missing column", replace(azure, ",GeneratedTokens", ""), "w:1: the header has no column GeneratedTokens"},
		{"short row", replace(azure, ",40", ""), "has no GeneratedTokens"},
		{"NaN", replace(azure, "600", "NaN"), `w:2: ContextTokens is "NaN"`},
		{"negative", replace(azure, ",7", ",-7"), `w:3: GeneratedTokens is "-7"`},
		{"fraction", replace(azure, "600", "1.234"), `w:2: ContextTokens is "1.234"`},
		{"too many tokens", replace(azure, "600", "1e12"), "from 0 to 10000000"},
		{"ambiguous date", replace(azure, "2025-03-14", "03/04/2025"), "with the year first"},
		{"totals", azure + "Total,630,47\n", `w:4: TIMESTAMP is "Total"`},
		{"null", replace(mooncake, "1750", "null"), "w:2: a request needs numbers"},
		{"broken json", replace(mooncake, "9]}", "9]"), "w:1: want a JSON object"},
		{"small blocks in an unknown format", replace(bailian, "chat_id", "turn"), "w:1: 4 hash_ids are too many for 60 tokens"},
		{"lines that end in CRLF", replace(azure, "\n", "\r\n", ",7", ",x"), `w:3: GeneratedTokens is "x"`},
		{"array", "[" + mooncake, "w:1: this is one JSON array"},
		{"traces", `{"resourceSpans":[]}`, "w:1: this is a trace file"},
		{"events", `{"type":"engine"}`, "w:1: this is a recording"},
		{"long line", strings.Repeat("x", maxLineBytes+1), "w:1: line too long"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if _, _, err := readText(t, tc.text); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("Read(%.200q) failed with %v; want %q", tc.text, err, tc.want)
			}
		})
	}
}

func TestCutOffFileGivesAWarningAndTheRest(t *testing.T) {
	zipped := gzipped(azure)
	for name, text := range map[string]string{
		"csv":        azure + "2025-03-14 09:0",
		"json lines": mooncake + `{"timestamp": 2`,
		"gzip":       zipped[:len(zipped)-4],
	} {
		t.Run(name, func(t *testing.T) {
			if got, warnings, err := readText(t, text); len(got) != 2 || len(warnings) != 1 || err != nil {
				t.Errorf("got %v, %v, warnings %v; want two requests and one warning", got, err, warnings)
			}
		})
	}
}

func inOrder(requests []Request) bool {
	return requests[0].Arrival == 0 &&
		slices.IsSortedFunc(requests, func(a, b Request) int { return cmp.Compare(a.Arrival, b.Arrival) })
}

func TestBuiltinDependsOnlyOnItsSeed(t *testing.T) {
	if !reflect.DeepEqual(Builtin(1), Builtin(1)) || reflect.DeepEqual(Builtin(1), Builtin(2)) {
		t.Error("want equal workloads for equal seeds only")
	}
	if !inOrder(Builtin(1)) {
		t.Error("the requests are not in order of arrival")
	}
}

func TestLoopKeepsTimeMoving(t *testing.T) {
	var got []int64
	for _, request := range Loop(wantAzure, 5) {
		got = append(got, request.Arrival.Milliseconds())
	}
	if want := []int64{0, 1250, 2250, 3500, 4500}; !slices.Equal(got, want) {
		t.Errorf("arrivals = %v ms, want %v", got, want)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(azure)
	f.Add(mooncake)
	f.Add("title\r" + replace(azure, ",", ";", "\n", "\r\r"))
	f.Fuzz(func(t *testing.T, text string) {
		requests, err := read(lines.NewReader(strings.NewReader(text), "fuzz", maxLineBytes), func(error) {})
		if err != nil {
			if !strings.HasPrefix(err.Error(), "fuzz:") {
				t.Errorf("the error does not name the file: %v", err)
			}
			return
		}
		for _, r := range requests {
			if min(r.PromptTokens, r.OutputTokens) < 0 || max(r.PromptTokens, r.OutputTokens) > maxTokens {
				t.Errorf("tokens out of range: %+v", r)
			}
		}
		if !inOrder(requests) {
			t.Errorf("arrivals are out of order: %v", requests)
		}
	})
}
