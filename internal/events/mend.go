package events

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// textOrNonFinite matches a JSON string, or what Python writes for a number that
// JSON does not have.
var textOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// overflow is a number that is valid JSON, and that no field takes.
const overflow = "1e999"

// mend reads a line that the strict decoder has refused. It finds out what is wrong, and keeps the rest.
func (p *Parser) mend(line string) (Event, error) {
	if strings.Contains(line, "NaN") || strings.Contains(line, "Infinity") {
		line = textOrNonFinite.ReplaceAllStringFunc(line, func(match string) string {
			if match[0] == '"' {
				return match
			}
			return overflow
		})
	}
	var head Header
	err := json.Unmarshal([]byte(line), &head)
	t := p.Types([]byte(head.Type))
	switch _, isSyntax := errors.AsType[*json.SyntaxError](err); {
	case isSyntax:
		quoted := fmt.Sprintf("%.120q", err) // since it can hold raw bytes of the line
		return nil, diagnose(line, fmt.Errorf("%w: %s", ErrSyntax, quoted[1:len(quoted)-1]))
	case head.Type == "":
		return nil, diagnose(line, errors.New(`missing field "type"`))
	case t == nil:
		return nil, fmt.Errorf("%w %.40q", ErrUnknownType, head.Type)
	}
	event := t.blank()
	p.decodeFields(gjson.Parse(line), reflect.ValueOf(event).Elem())
	return p.usable(t, event)
}

// decodeFields decodes an object into a struct, one field at a time, so that a
// value of the wrong type costs only itself.
func (c *checker) decodeFields(object gjson.Result, into reflect.Value) {
	fields := reflect.VisibleFields(into.Type())
	for key, value := range object.ForEach {
		for _, field := range fields {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if !field.Anonymous && name != "-" && strings.EqualFold(name, key.Str) {
				c.decode(name, value, into.FieldByIndex(field.Index))
			}
		}
	}
}

// decode sets a field to what suits it of value, and reports whether anything did.
func (c *checker) decode(name string, value gjson.Result, field reflect.Value) bool {
	t := field.Type()
	switch strict := reflect.New(t); {
	case value.Type == gjson.Null:
		return false
	case t.Kind() == reflect.Pointer:
		target := reflect.New(t.Elem())
		if !c.decode(name, value, target.Elem()) {
			return false
		}
		field.Set(target)
	case t.Kind() == reflect.Slice && value.IsArray():
		field.Set(reflect.MakeSlice(t, 0, 0))
		for _, item := range value.ForEach {
			if entry := reflect.New(t.Elem()).Elem(); c.decode(name, item, entry) {
				field.Set(reflect.Append(field, entry))
			}
		}
	case json.Unmarshal([]byte(value.Raw), strict.Interface()) == nil:
		field.Set(strict.Elem())
	case t.Kind() == reflect.Struct && value.IsObject():
		c.decodeFields(value, field)
	case field.CanInt() && value.Type == gjson.Number && value.Num == math.Trunc(value.Num) && math.Abs(value.Num) < math.MaxInt64:
		field.SetInt(int64(value.Num)) // a count that is written 10.0
	default:
		c.note("field %q must be %s, not %s", name, jsonKinds[t.Kind()], describe(value))
		if t.Kind() != reflect.Int {
			return false
		}
		field.SetInt(-1) // which no count is, so its partner goes too
	}
	return true
}

var jsonKinds = map[reflect.Kind]string{
	reflect.Bool: "true or false", reflect.String: "a string",
	reflect.Int: "a whole number", reflect.Int64: "a whole number", reflect.Float64: "a number",
	reflect.Slice: "a list", reflect.Map: "an object", reflect.Struct: "an object",
}

// describe names a value, and quotes no text, which may be a prompt's.
func describe(value gjson.Result) string {
	switch {
	case value.Raw == overflow:
		return "NaN or infinite"
	case value.Type == gjson.String:
		return "string"
	case value.IsArray():
		return "array"
	case value.IsObject():
		return "object"
	}
	return fmt.Sprintf("%.40s", value.Raw)
}
