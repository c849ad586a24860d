package events

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"

	json "github.com/goccy/go-json"
	"github.com/tidwall/gjson"
)

// MaxLine is the most bytes that a line may hold: a step of 100,000 rows fits.
const MaxLine = 16 << 20

// Errors that [Parse] wraps, for callers that treat them differently.
var (
	// ErrSyntax marks a line that is not JSON.
	ErrSyntax = errors.New("bad JSON")
	// ErrUnknownType marks a line that a later release may understand.
	ErrUnknownType = errors.New("unknown event type")
)

// missing stands in a required time until the line sets it. JSON has no NaN.
var missing = Seconds(math.NaN())

// A Type is the struct of one type of line, with the rules of its fields.
type Type struct {
	new  func() Event
	rule rule
}

// A Pointer is the [Event] whose struct is E.
type Pointer[E any] interface {
	*E
	Event
}

// TypeOf returns the type of line that the struct E describes.
func TypeOf[E any, P Pointer[E]]() *Type {
	t := &Type{func() Event { return P(new(E)) }, fieldsRule(reflect.TypeFor[E]())}
	if _, isStep := t.new().(*Step); isStep {
		t.new = func() Event { return spareSteps.Get().(*Step) }
	}
	return t
}

// Types returns the type with the given name, or nil.
type Types func(name []byte) *Type

// Parse decodes and checks one line. With an error it returns what can still be
// used of the line, or nil. The event does not refer to line.
func Parse(line []byte, types Types) (Event, error) {
	var c checker
	// The type nearly always comes first, and is then found at no cost.
	rest, first := bytes.CutPrefix(line, []byte(`{"type":"`))
	name, _, _ := bytes.Cut(rest, []byte(`"`))
	if !first {
		name = []byte(gjson.GetBytes(line, "type").Str)
	}
	if t := types(name); t != nil {
		event := t.new()
		event.SetTime(missing)
		if json.Unmarshal(line, event) == nil && event.Head().Type == string(name) {
			return c.usable(t, event)
		}
	}
	return c.mend(line, types)
}

// mend is the slow way, which finds out what is wrong and keeps the rest.
func (c *checker) mend(line []byte, types Types) (Event, error) {
	object, err := parseObject(string(line))
	if err != nil {
		return nil, diagnose(line, err)
	}
	var head Header
	c.decodeFields(object, reflect.ValueOf(&head).Elem())
	t := types([]byte(head.Type))
	switch {
	case c.fault != nil || head.Type == "":
		return nil, diagnose(line, cmp.Or(c.fault, errors.New(`missing field "type"`)))
	case t == nil:
		return nil, fmt.Errorf("%w %.40q", ErrUnknownType, head.Type)
	}
	event := t.new()
	event.SetTime(missing)
	c.decodeFields(object, reflect.ValueOf(event).Elem())
	return c.usable(t, event)
}

// usable checks an event, and returns what is left of it if that can be played.
func (c *checker) usable(t *Type, event Event) (Event, error) {
	if !event.check(c) && !Untime(event) || t.rule != nil && !t.rule(c, "", reflect.ValueOf(event).Elem()) {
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
