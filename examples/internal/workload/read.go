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

// A format parses the lines of one file in turn. Arrival times count from an
// origin of its choice. ok is false for a line that holds no request.
type format func(line []byte) (request Request, ok bool, err error)

func read(in *lines.Reader, warn func(error)) ([]Request, error) {
	var requests []Request
	var parse format
	cut := false
	for {
		text, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		// Excel for the Mac ends rows with a bare carriage return.
		for rest := text; len(rest) > 0; {
			var line []byte
			line, rest, _ = bytes.Cut(rest, []byte("\r"))
			if parse == nil {
				// Until then, lines may be a title above the table.
				if parse, err = recognize(line); err != nil {
					return nil, in.Errorf("%w", err)
				} else if parse == nil {
					continue
				}
			}
			switch request, ok, err := parse(line); {
			case err != nil && in.Unterminated() && len(rest) == 0 && len(requests) > 0:
				warn(in.Errorf("the last line is cut off, and was left out: %w", err))
				cut = true
			case err != nil:
				return nil, in.Errorf("%w", err)
			case ok:
				requests = append(requests, request)
			}
		}
	}
	switch {
	case parse == nil:
		return nil, fmt.Errorf("%s: not a workload: want a CSV with the columns %s, or JSON lines with %s",
			in.Name(), strings.Join(azureColumns[:], ", "), mooncakeFields)
	case len(requests) == 0:
		return nil, fmt.Errorf("%s: the workload has no requests", in.Name())
	case in.Truncated() && !cut:
		warn(fmt.Errorf("%s: the gzip data is cut off; read the %d requests before the cut", in.Name(), len(requests)))
	}

	slices.SortStableFunc(requests, func(a, b Request) int { return cmp.Compare(a.Arrival, b.Arrival) })
	first := requests[0].Arrival
	for i := range requests {
		requests[i].Arrival -= first
	}
	return requests, nil
}

// recognize returns the format that begins with line, or nil if none does.
func recognize(line []byte) (format, error) {
	switch {
	case bytes.HasPrefix(line, []byte("{")):
		return parseMooncake, nil
	case bytes.HasPrefix(line, []byte("[{")), string(line) == "[":
		return nil, errors.New("this is one JSON array; want one object a line (jq -c '.[]' converts it)")
	}
	return azureFormat(line)
}

// tokenCount parses a count, also as spreadsheets write it: 374.0 or 3.74E+02.
func tokenCount(name, text string) (int, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || n < 0 || n > maxTokens || n != math.Trunc(n) {
		return 0, fmt.Errorf("%s is %.40q; want a whole number of tokens from 0 to %d", name, text, maxTokens)
	}
	return int(n), nil
}
