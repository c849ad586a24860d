package events

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"

	json "github.com/goccy/go-json"
	"github.com/tidwall/gjson"
)

// Errors that [Parse] wraps, for callers that treat them differently.
var (
	// ErrSyntax marks a line that is not JSON.
	ErrSyntax = errors.New("bad JSON")
	// ErrUnknownType marks a line that a later release may understand.
	ErrUnknownType = errors.New("unknown event type")
)

// usualRows is more than a real batch holds.
const usualRows = 4096

// missing stands in a required time until the line sets it. JSON has no NaN.
var missing = Seconds(math.NaN())

// Types returns a new event for a line of the given type, or nil if there is no such type.
type Types func(lineType string) Event

// Parse decodes and checks one line. With an error it returns what can still be
// used of the line, or nil. The event does not refer to line.
func Parse(line []byte, types Types) (Event, error) {
	lineType := gjson.GetBytes(line, "type").Str
	if event := types(lineType); event != nil {
		event.SetTime(missing)
		if step, ok := event.(*Step); ok {
			// Each row has a brace, so the rows need not be copied as they grow.
			step.Requests = emptyRows(min(bytes.Count(line[1:], []byte("{")), usualRows))
		}
		var c checker
		if json.Unmarshal(line, event) == nil && event.Head().Type == lineType && c.usable(event) && c.fault == nil {
			return event, nil
		}
	}
	return parseFaulty(line, types)
}

// parseFaulty is the slow way, which finds out what is wrong and keeps the rest.
func parseFaulty(line []byte, types Types) (Event, error) {
	object, err := parseObject(string(line))
	if err != nil {
		return nil, diagnose(line, err)
	}
	var c checker
	var head Header
	c.decodeFields(object, reflect.ValueOf(&head).Elem())
	c.require("type", head.Type != "")
	if c.fault != nil {
		return nil, diagnose(line, c.fault)
	}
	event := types(head.Type)
	if event == nil {
		return nil, fmt.Errorf("%w %.40q", ErrUnknownType, head.Type)
	}
	event.SetTime(missing)
	c.decodeFields(object, reflect.ValueOf(event).Elem())
	if !c.usable(event) {
		return nil, c.fault
	}
	return event, c.fault
}

// diagnose replaces the error of a line that is no event with a likelier cause,
// such as another of this toolset's files that was passed by mistake.
func diagnose(line []byte, err error) error {
	switch start := string(line[:min(len(line), 64)]); {
	case strings.Contains(start, `"resourceSpans"`):
		return errors.New("this is an OTLP trace file, not engine events")
	case strings.Contains(start, `"resourceMetrics"`):
		return errors.New("this is an OTLP metrics file, not engine events")
	case strings.HasPrefix(start, "# HELP "), strings.HasPrefix(start, "# TYPE "), strings.HasPrefix(start, "vllm:"):
		return errors.New("this is a Prometheus metrics file, not engine events")
	case strings.HasPrefix(start, "["):
		return errors.New("each line must be one JSON object")
	case bytes.Contains(line, []byte("}\r{")):
		return errors.New("the lines end in CR alone, and must end in LF or CRLF")
	}
	return err
}

// A Label is the value of a metric label. Engines write ranks and sizes as
// numbers, so any JSON value is taken, as its text.
type Label string

// UnmarshalJSON implements [json.Unmarshaler].
func (l *Label) UnmarshalJSON(value []byte) error {
	if bytes.HasPrefix(value, []byte(`"`)) {
		return json.Unmarshal(value, (*string)(l))
	}
	if string(value) != "null" {
		*l = Label(value)
	}
	return nil
}
