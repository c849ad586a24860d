package lines_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/otelllm/otelllm-go/internal/text/lines"
)

func gzipped(text string) string {
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return buf.String()
}

// describe reads to the end, and says what each call of Next gave.
func describe(r *lines.Reader) []string {
	var got []string
	for {
		line, err := r.Next()
		switch {
		case errors.Is(err, io.EOF) && r.Damage() != nil:
			return append(got, "truncated")
		case errors.Is(err, io.EOF):
			return got
		case errors.Is(err, lines.ErrTooLong):
			got = append(got, filepath.Base(err.Error()))
		case err != nil:
			return append(got, filepath.Base(err.Error()))
		case r.Unterminated():
			got = append(got, fmt.Sprintf("%d %s…", r.Line(), line))
		default:
			got = append(got, fmt.Sprintf("%d %s", r.Line(), line))
		}
	}
}

func TestOpen(t *testing.T) {
	clean := []string{"1 a", "2 b"}
	zipped := gzipped("a\nb\n")
	tests := []struct {
		name, content string
		want          []string
	}{
		{"clean", "a\nb\n", clean},
		{"CRLF", "a\r\nb\r\n", clean},
		{"CRLF made twice", "a\r\r\nb\r\r\n", clean},
		{"a CR within a line of JSON", "[1,\r2]\n", []string{"1 [1,\r2]"}},
		{"byte order mark", "\ufeffa\nb\n", clean},
		{"UTF-16", "\xff\xfea\x00\n\x00b\x00\n\x00", clean},
		{"gzip", gzipped("\ufeffa\r\nb\r\n"), clean},
		{"two gzip members", gzipped("a\n") + gzipped("b\n"), clean},
		{"empty", "", nil},
		{"blank lines keep their numbers", "\n a \n\t\r\nb\n\n ", []string{"2 a", "4 b"}},
		{"no last newline", "a\nb", []string{"1 a", "2 b…"}},
		{"gzip cut off", zipped[:len(zipped)-4], []string{"1 a", "2 b", "truncated"}},
		{"gzip damaged", zipped[:len(zipped)-4] + "oops", []string{"1 a", "2 b", "truncated"}},
		{"gzip with a tail of zeros", zipped + strings.Repeat("\x00", 99), []string{"1 a", "2 b", "truncated"}},
		{"gzip cut off, and appended to", zipped[:len(zipped)-8] + gzipped("c\n"), []string{"1 a", "2 b", "4 c", "truncated"}},
		{"gzip cut in its header", zipped[:3], []string{"truncated"}},
		{"at the limit", "12345678\r\n", []string{"1 12345678"}},
		{"over the limit", "123456789\nb\n", []string{"f:1: line too long: the limit is 8 B", "2 b"}},
		{"far over the limit", strings.Repeat("x", 1<<20) + "\nb\n", []string{"f:1: line too long: the limit is 8 B", "2 b"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "f")
			if err := os.WriteFile(path, []byte(tt.content), 0o600); err != nil {
				t.Fatal(err)
			}
			r, err := lines.Open(path, 8)
			if err != nil {
				t.Fatal(err)
			}
			defer r.Close()
			if got := describe(r); !slices.Equal(got, tt.want) {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestLineLongerThanTheBuffer(t *testing.T) {
	want := strings.Repeat("0123456789", 50_000)
	got, err := lines.NewReader(strings.NewReader(want+"\r\n"), "f", len(want)).Next()
	if err != nil || string(got) != want {
		t.Errorf("got %d bytes and error %v, want the %d written", len(got), err, len(want))
	}
}

func FuzzNext(f *testing.F) {
	f.Add("\ufeffa\r\n\n123456789\nb")
	f.Fuzz(func(t *testing.T, text string) {
		r := lines.NewReader(strings.NewReader(text), "f", 8)
		for range len(text) + 1 {
			line, err := r.Next()
			if errors.Is(err, io.EOF) {
				return
			}
			if err == nil && (len(line) == 0 || len(line) > 8 || bytes.Contains(line, []byte("\n"))) {
				t.Fatalf("got line %q", line)
			}
		}
		t.Fatal("more lines than bytes")
	})
}

func TestAnyLineEndCountsOnceHoweverTheInputIsSplit(t *testing.T) {
	const text = "ab\rcd\r\nef\n\r\rgh\r\n"
	for _, src := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		r, got := lines.NewReader(src, "f", 2), ""
		r.EndLinesAtCR()
		for line, err := r.Next(); err == nil; line, err = r.Next() {
			got += fmt.Sprint(r.Line(), ":", string(line), " ")
		}
		if want := "1:ab 2:cd 3:ef 6:gh "; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
