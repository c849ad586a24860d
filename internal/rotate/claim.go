package rotate

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/klauspost/compress/gzip"
)

const (
	// signature ends the first line of every file that a File begins. No reader of
	// JSON minds the space. A file without it is never deleted.
	signature = " \n"
	// maxFirstLine bounds the search for the signature.
	maxFirstLine = 64 << 20
)

// ErrNotOurs is the error for a file of another kind, or one that another process writes.
var ErrNotOurs = errors.New("it is left alone")

// A Kind knows the files of one format by their first line. The zero Kind takes any.
type Kind struct {
	name string
	// starts are the ways in which a file may begin.
	starts []string
	// knows, if not nil, recognizes a whole first line that begins in another way.
	knows func(first []byte) bool
	// fresh rotates an earlier file at once, where otherwise it is appended to.
	fresh bool
}

// The kinds.
var (
	Traces  = Kind{name: "trace file", starts: []string{`{"resourceSpans"`}}
	Metrics = Kind{name: "file of metrics", starts: []string{"# HELP "}}
	// A recording begins afresh, since a run that was killed leaves its streams open.
	Recording = Kind{name: "recording", starts: []string{`{"type":"engine"`, `{"type":"recap"`}, knows: isRecordedEngine, fresh: true}
)

// isRecordedEngine allows for an engine's own spacing and order of fields, which a recording keeps.
func isRecordedEngine(line []byte) bool {
	var event struct {
		Type, Model string
		Stream      *int64 `json:"stream_id"`
	}
	return json.Unmarshal(line, &event) == nil && event.Type == "engine" && event.Model != "" && event.Stream != nil
}

// CheckNoData returns an error if the file at path holds traces or events.
func CheckNoData(path string) error {
	first := firstLine(path, strings.HasSuffix(path, ".gz"))
	if len(first) > len(`{"type":`) && (Traces.holds(first) || Recording.holds(first)) {
		return fmt.Errorf("%s holds traces or events, so %w", path, ErrNotOurs)
	}
	return nil
}

// holds allows for a first line that a crash has cut short.
func (k Kind) holds(first []byte) bool {
	for _, start := range k.starts {
		if n := min(len(start), len(first)); string(first[:n]) == start[:n] {
			return true
		}
	}
	return k.starts == nil || k.knows != nil && k.knows(first)
}

// Check returns an error if the file at path holds anything of another kind.
func (k Kind) Check(path string) error {
	if !k.holds(firstLine(path, false)) {
		return fmt.Errorf("%s exists and is not a plain %s, so %w", path, k.name, ErrNotOurs)
	}
	return nil
}

// claim locks an open file, alone or along with other writers.
func claim(file *os.File, alone bool) error {
	if !lock(file, alone) {
		return fmt.Errorf("%s is being written by another process, so %w", file.Name(), ErrNotOurs)
	}
	return nil
}

// CheckIdle returns an error if a [File] has the regular file at path open.
func CheckIdle(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	return claim(file, true)
}

// began reports whether a File of this kind began the file.
func (f *File) began(path string) bool {
	first := firstLine(path, path != f.path && strings.HasSuffix(path, ".gz"))
	return bytes.HasSuffix(first, []byte(signature)) && f.config.Kind.holds(first)
}

// firstLine returns as much of it as can be read.
func firstLine(path string, gzipped bool) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	var text io.Reader = file
	if gzipped {
		text, err = gzip.NewReader(file)
		if err != nil {
			return nil
		}
	}
	first, _ := bufio.NewReader(io.LimitReader(text, maxFirstLine)).ReadBytes('\n')
	return first
}
