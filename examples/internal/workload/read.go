package workload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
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
	if path == "-" {
		return read(os.Stdin, "standard input", warn)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return read(file, path, warn)
}

// A format parses the lines of one file in turn. Arrival times count from an
// origin of its choice. ok is false for a line that holds no request.
type format func(line []byte) (request Request, ok bool, err error)

func read(src io.Reader, name string, warn func(error)) ([]Request, error) {
	in, err := newLines(src, name)
	if err != nil {
		return nil, err
	}
	var requests []Request
	var parse format
	cut := false
	for in.Scan() {
		line := bytes.TrimSpace(in.Bytes())
		if parse == nil {
			parse, err = recognize(line)
			if err != nil {
				return nil, in.at(err)
			}
		}
		// Until the format is known, lines may be a title above the table.
		if parse == nil || len(line) == 0 {
			continue
		}
		switch request, ok, err := parse(line); {
		case err != nil && in.unterminated && len(requests) > 0:
			warn(in.at(fmt.Errorf("the last line is cut off, and was left out: %w", err)))
			cut = true
		case err != nil:
			return nil, in.at(err)
		case ok:
			requests = append(requests, request)
		}
	}
	switch {
	case in.Err() != nil && !in.truncated():
		return nil, in.at(in.Err())
	case parse == nil:
		return nil, fmt.Errorf("%s: not a workload: want a CSV with the columns %s, or JSON lines with %s",
			name, strings.Join(azureColumns[:], ", "), jsonFields)
	case len(requests) == 0:
		return nil, fmt.Errorf("%s: the workload has no requests", name)
	case in.truncated() && !cut:
		warn(fmt.Errorf("%s: the gzip data is cut off; read the %d requests before the cut", name, len(requests)))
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
		return jsonFormat(line), nil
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
