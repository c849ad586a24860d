package events

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	json "github.com/goccy/go-json"
)

// Errors that [Parse] wraps, for callers that treat them differently.
var (
	// ErrSyntax marks a line that is not JSON.
	ErrSyntax = errors.New("bad JSON")
	// ErrUnknownType marks a line that a later release may understand.
	ErrUnknownType = errors.New("unknown event type")
)

var errNotAnObject = errors.New("each line must be one JSON object")

// usualRows is more than a real batch holds.
const usualRows = 4096

// missing stands in a required time until the line sets it. JSON has no NaN.
var missing = Seconds(math.NaN())

// Parse decodes and validates one line, in the format that formatOf gives for its
// stream. With an error it returns what can still be used of the line, or nil.
// The event does not refer to line.
func Parse(line []byte, formatOf func(stream int) int) (Event, error) {
	// Steps are nearly all of the bytes, so a line is read as one first, which
	// saves a pass over it to find its type.
	step := &Step{Start: missing, End: missing}
	// Each row has a brace, so the rows need not be copied as they grow.
	if rows := bytes.Count(line, []byte("{")) - 1; rows > 0 {
		step.Requests = emptyRows(min(rows, usualRows))
	}
	if json.Unmarshal(line, step) == nil {
		event, format := Event(step), formatOf(step.Stream)
		if step.Type != "step" {
			event = blank(step.Type, format)
		}
		if step.Type == "step" || event != nil && json.Unmarshal(line, event) == nil {
			if event, err := validate(event, format, nil); err == nil {
				return event, nil
			}
		}
	}
	return parseFaulty(line, formatOf)
}

// parseFaulty is the slow way, which finds out what is wrong and keeps the rest.
func parseFaulty(line []byte, formatOf func(stream int) int) (Event, error) {
	object, err := decodeLoosely(line)
	if err != nil {
		return nil, diagnose(line, err)
	}
	var head Header
	if err := mendInto(&head, object, Format); err != nil {
		return nil, err
	}
	if head.Type == "" {
		return nil, diagnose(line, errors.New(`missing field "type"`))
	}
	format := formatOf(head.Stream)
	event := blank(head.Type, format)
	if event == nil {
		return nil, unknownType(head.Type)
	}
	if header, ok := event.(*Engine); ok {
		// An engine line gives its own format.
		if err := mendInto(header, map[string]any{"format": object["format"]}, Format); err != nil {
			return nil, err
		}
		format = header.Format
	}
	return validate(event, format, mendInto(event, object, format))
}

// blank returns an event of the given type that holds its defaults, or nil if the
// format has no such type.
func blank(lineType string, format int) Event {
	instant := Instant{T: missing}
	about := About{Instant: instant}
	switch lineType {
	case "engine":
		return &Engine{Format: 1, Engine: "0"}
	case "arrive":
		return &Arrive{Instant: instant}
	case "queued":
		return &Queued{About: about}
	case TypeAbort, TypeReject, TypeError:
		return &End{About: about}
	case "step":
		return &Step{Start: missing, End: missing}
	case "restate":
		return &Restate{Instant: instant}
	case "lost":
		return &Lost{Instant: instant}
	case "tick":
		return &Tick{Instant: instant}
	case "close":
		return &Close{Instant: instant}
	case "recap":
		return &Recap{}
	}
	if format == 1 {
		return nil
	}
	switch lineType {
	case "scheduled":
		return &Scheduled{About: about}
	case "preempted":
		return &Preempted{About: about}
	case "waiting":
		return &Waiting{About: about}
	case "output":
		return &Output{About: about}
	case "stage":
		return &Stage{Start: missing, End: missing}
	case "update":
		return &Update{About: about}
	case TypeFinish, TypeEnd:
		return &End{About: about}
	case "status":
		return &Status{Instant: instant}
	case "work":
		return &Work{Instant: instant}
	}
	return nil
}

func unknownType(lineType string) error {
	if blank(lineType, Format) != nil {
		return fmt.Errorf(`%w %q in format 1: it needs "format":2 in the engine line`, ErrUnknownType, lineType)
	}
	return fmt.Errorf("%w %.40q", ErrUnknownType, lineType)
}

// diagnose replaces the error of a line that is no event with a likelier cause.
func diagnose(line []byte, err error) error {
	if kind := otherKind(line); kind != "" {
		return fmt.Errorf("this is %s, not engine events", kind)
	}
	switch {
	case bytes.HasPrefix(line, []byte("[")):
		return errNotAnObject
	case bytes.Contains(line, []byte("}\r{")):
		return errors.New("the lines end in CR alone, and must end in LF or CRLF")
	}
	return err
}

// otherKind names the other files of this toolset that get passed by mistake.
func otherKind(line []byte) string {
	start := line[:min(len(line), 64)]
	switch {
	case bytes.Contains(start, []byte(`"resourceSpans"`)):
		return "an OTLP trace file"
	case bytes.Contains(start, []byte(`"resourceMetrics"`)):
		return "an OTLP metrics file"
	case bytes.HasPrefix(start, []byte("# HELP ")), bytes.HasPrefix(start, []byte("# TYPE ")), bytes.HasPrefix(start, []byte("vllm:")):
		return "a Prometheus metrics file"
	}
	return ""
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
