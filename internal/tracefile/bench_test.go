package tracefile

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"os"
	"testing"

	"github.com/otelllm/otelllm-go/internal/text/lines"
)

var benchFile = flag.String("traces", "testdata/sent-to-jaeger.jsonl.gz", "the `file` whose lines BenchmarkRead repeats")

func BenchmarkRead(b *testing.B) {
	file, err := os.Open(*benchFile)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	var text []byte
	src := lines.Decompress(file, *benchFile, MaxLine)
	for line, err := src.Next(); !errors.Is(err, io.EOF); line, err = src.Next() {
		if err != nil {
			b.Fatal(err)
		}
		text = append(append(text, line...), '\n')
	}
	text = bytes.Repeat(text, 1+(32<<20)/len(text))
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if err := Read(b.Context(), bytes.NewReader(text), "f", Observer{}, func(Entry) {}); err != nil {
			b.Fatal(err)
		}
	}
}
