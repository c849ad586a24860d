package workload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/otelllm/otelllm-go/internal/text/lines"
)

// The limits are far above the public traces, whose longest line is 2 KB and
// whose longest prompt is 126,195 tokens.
const (
	maxLineBytes = 16 << 20
	maxTokens    = 10_000_000
)

// Read returns the requests of a workload file in order of arrival. The format
// is known by the content. A file that was cut off gives the requests before the
// cut, and a call of warn.
func Read(path string, warn func(error)) ([]Request, error) {
	in, err := lines.Open(path, maxLineBytes)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	return read(in, warn)
}

// A format parses the rows of one file in turn. Arrival times count from an origin of its choice.
type format func(line []byte) (Request, error)

func read(in *lines.Reader, warn func(error)) ([]Request, error) {
	var requests []Request
	var parse format
	in.EndLinesAtCR()
	for line, err := in.Next(); !errors.Is(err, io.EOF); line, err = in.Next() {
		if err != nil {
			return nil, err
		}
		if parse == nil && line[0] == '{' {
			parse = jsonFormat(line)
		}
		switch {
		case parse == nil && (bytes.HasPrefix(line, []byte("[{")) || string(line) == "["):
			err = errors.New("this is one JSON array; want one object a line (jq -c '.[]' converts it)")
		case parse == nil: // It is a table's header, or a title above that.
			parse, err = azureFormat(line)
		case len(bytes.Trim(line, ",;\t\" ")) > 0:
			var request Request
			request, err = parse(line)
			requests = append(requests, request)
		}
		if err != nil && in.Unterminated() && len(requests) > 1 {
			requests = requests[:len(requests)-1]
			warn(in.Errorf("the last line is cut off, and was left out: %w", err))
		} else if err != nil {
			return nil, in.Errorf("%w", err)
		}
	}
	switch {
	case parse == nil:
		return nil, fmt.Errorf("%s: not a workload: want a CSV with the columns %s, or JSON lines with %s",
			in.Name(), strings.Join(azureColumns[:], ", "), jsonFields)
	case len(requests) == 0:
		return nil, fmt.Errorf("%s: the workload has no requests", in.Name())
	case in.Damage() != nil:
		warn(fmt.Errorf("%s: %w", in.Name(), in.Damage()))
	}

	slices.SortStableFunc(requests, func(a, b Request) int { return cmp.Compare(a.Arrival, b.Arrival) })
	first := requests[0].Arrival
	for i := range requests {
		requests[i].Arrival -= first
	}
	return requests, nil
}

// tokenCount parses a count, also as spreadsheets write it: 374.0 or 3.74E+02.
func tokenCount(name, text string) (int, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || n < 0 || n > maxTokens || n != math.Trunc(n) {
		return 0, fmt.Errorf("%s is %.40q; want a whole number of tokens from 0 to %d", name, text, maxTokens)
	}
	return int(n), nil
}
