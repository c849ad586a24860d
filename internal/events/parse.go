package events

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"strings"
	"sync"

	json "github.com/goccy/go-json"
	"github.com/tidwall/gjson"
)

// MaxLine is the most bytes that a line may hold: a step of 100,000 rows fits.
const MaxLine = 16 << 20

// Errors that [Parser.Parse] wraps, for callers that treat them differently.
var (
	// ErrSyntax marks a line that is not JSON.
	ErrSyntax = errors.New("bad JSON")
	// ErrUnknownType marks a line that a later release may understand.
	ErrUnknownType = errors.New("unknown event type")
)

// A Type is the struct of one type of line, with the rules of its fields.
type Type struct {
	Name string
	rule rule
	// spare holds released events, which saves most of what parsing would allocate.
	spare sync.Pool
}

// NewType returns the type of line that a struct describes, whose pointer is an [Event].
func NewType(name string, fields reflect.Type) *Type {
	return &Type{Name: name, rule: fieldsRule(fields), spare: sync.Pool{New: func() any { return reflect.New(fields).Interface() }}}
}

// Release lets a later line use the memory of an event of this type.
func (t *Type) Release(event Event) {
	// A step keeps its rows, unless they were mostly unused.
	if s, ok := event.(*Step); ok && cap(s.Requests) <= 4*len(s.Requests)+8 {
		clear(s.Requests[:cap(s.Requests)])
		*s = Step{Requests: s.Requests[:0]}
	} else {
		reflect.ValueOf(event).Elem().SetZero()
	}
	t.spare.Put(event)
}

// A Parser decodes and checks lines. It is not safe for concurrent use.
type Parser struct {
	// Types returns the type with the given name, or nil.
	Types func(name []byte) *Type
	checker
	fields []byte
}

// Parse returns a line's event, which does not refer to the line. With an error it
// returns what can still be used, or nil.
func (p *Parser) Parse(line []byte) (Event, error) {
	p.checker = checker{}
	name, fields := p.split(line)
	if t := p.Types(name); t != nil {
		if event := t.blank(); json.Unmarshal(fields, event) == nil && event.Head().Type == t.Name {
			return p.usable(t, event)
		}
	}
	return p.mend(string(line))
}

// split returns a line's type, and an object with its other fields. The type nearly
// always comes first. It is then found at no cost, and need not be decoded.
func (p *Parser) split(line []byte) (name, fields []byte) {
	rest, first := bytes.CutPrefix(line, []byte(`{"type":"`))
	name, rest, _ = bytes.Cut(rest, []byte(`"`))
	if !first || !bytes.HasPrefix(rest, []byte(`,"`)) {
		return []byte(gjson.GetBytes(line, "type").Str), line
	}
	p.fields = append(p.fields[:0], rest...)
	p.fields[0] = '{'
	return name, p.fields
}

// blank returns an event whose own times are NaN until the line sets them. JSON has no NaN.
func (t *Type) blank() Event {
	event := t.spare.Get().(Event)
	event.Head().Type = t.Name
	event.SetTime(Seconds(math.NaN()))
	return event
}

// usable checks an event, and returns what is left of it if that can be played.
func (c *checker) usable(t *Type, event Event) (Event, error) {
	if !event.check(c) && !Untime(event) {
		return nil, c.fault
	}
	if line, ok := event.(plain); ok && line.isPlain() {
		return event, c.fault
	}
	if t.rule != nil && !t.rule(c, "", reflect.ValueOf(event).Elem()) {
		return nil, c.fault
	}
	return event, c.fault
}

// diagnose replaces the error of a line that is no event with a likelier cause,
// such as another of this toolset's files that was passed by mistake.
func diagnose(line string, err error) error {
	switch start := line[:min(len(line), 64)]; {
	case strings.Contains(start, `"resourceSpans"`):
		return errors.New("this is an OTLP trace file, not engine events")
	case strings.Contains(start, `"resourceMetrics"`):
		return errors.New("this is an OTLP metrics file, not engine events")
	case strings.HasPrefix(start, "# HELP "), strings.HasPrefix(start, "# TYPE "), strings.HasPrefix(start, "vllm:"):
		return errors.New("this is a Prometheus metrics file, not engine events")
	case strings.HasPrefix(start, "["):
		return errors.New("each line must be one JSON object")
	case strings.Contains(line, "}\r{"):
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
