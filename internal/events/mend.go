package events

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// textOrNonFinite matches a JSON string, or what Python writes for a number that
// JSON does not have.
var textOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// overflow is a number that is valid JSON, and that no field takes.
const overflow = "1e999"

// decodeLoosely reads a line that the strict decoder has refused.
func decodeLoosely(line []byte) (map[string]any, error) {
	if bytes.Contains(line, []byte("NaN")) || bytes.Contains(line, []byte("Infinity")) {
		line = textOrNonFinite.ReplaceAllFunc(line, func(match []byte) []byte {
			if match[0] == '"' {
				return match
			}
			return []byte(overflow)
		})
	}
	if err := json.Unmarshal(line, new(json.RawMessage)); err != nil {
		// The decoder's message can hold raw bytes of the line.
		quoted := fmt.Sprintf("%.120q", err)
		return nil, fmt.Errorf("%w: %s", ErrSyntax, quoted[1:len(quoted)-1])
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	var object map[string]any
	if decoder.Decode(&object) != nil {
		return nil, errNotAnObject
	}
	return object, nil
}

// A mender takes out of a decoded line the values that do not suit their fields,
// and spells a count of 10.0 as 10, so that the strict decoder takes the rest.
type mender struct {
	format int
	fault  error
	fields map[reflect.Type]map[string]reflect.Type
}

// mendInto decodes what suits the given format into an event or a header. It
// returns the first value that did not.
func mendInto(target any, object map[string]any, format int) error {
	m := mender{format: format, fields: map[reflect.Type]map[string]reflect.Type{}}
	line, err := json.Marshal(m.mendObject(object, reflect.TypeOf(target).Elem()))
	if err == nil {
		err = json.Unmarshal(line, target)
	}
	return cmp.Or(m.fault, err)
}

// mend returns what stays of the value of the named field: nil if nothing does.
func (m *mender) mend(name string, value any, t reflect.Type) any {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if value == nil || t == reflect.TypeFor[Label]() {
		return value
	}
	switch v := value.(type) {
	case json.Number:
		f, err := v.Float64()
		switch kind := t.Kind(); {
		case err == nil && kind == reflect.Float64:
			return v
		case f == math.Trunc(f) && math.Abs(f) < math.MaxInt64 && (kind == reflect.Int || kind == reflect.Int64):
			return int64(f)
		}
	case []any:
		if t.Kind() == reflect.Slice {
			for i := range v {
				v[i] = m.mend(name, v[i], t.Elem())
			}
			return slices.DeleteFunc(v, func(entry any) bool { return entry == nil })
		}
	case map[string]any:
		switch t.Kind() {
		case reflect.Struct:
			return m.mendObject(v, t)
		case reflect.Map:
			return v
		default:
		}
	default:
		if reflect.TypeOf(v).Kind() == t.Kind() {
			return v
		}
	}
	if m.fault == nil {
		m.fault = fmt.Errorf("field %q must be %s, not %s", name, jsonKinds[t.Kind()], describe(value))
	}
	return nil
}

func (m *mender) mendObject(object map[string]any, t reflect.Type) map[string]any {
	mended := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		name := strings.ToLower(key)
		if field := m.fieldsOf(t)[name]; field != nil {
			if value := m.mend(name, object[key], field); value != nil {
				mended[name] = value
			}
		}
	}
	return mended
}

// fieldsOf returns the types of a struct's fields, by their names in JSON.
func (m *mender) fieldsOf(t reflect.Type) map[string]reflect.Type {
	if fields, ok := m.fields[t]; ok {
		return fields
	}
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && (m.format > 1 || !strings.HasSuffix(field.Name, "2")):
			maps.Copy(fields, m.fieldsOf(field.Type))
		case !field.Anonymous && name != "-":
			fields[name] = field.Type
		}
	}
	m.fields[t] = fields
	return fields
}

var jsonKinds = map[reflect.Kind]string{
	reflect.Bool:    "true or false",
	reflect.Int:     "a whole number",
	reflect.Int64:   "a whole number",
	reflect.Float64: "a number",
	reflect.Map:     "an object",
	reflect.Slice:   "a list",
	reflect.String:  "a string",
	reflect.Struct:  "an object",
}

func describe(value any) string {
	switch v := value.(type) {
	case json.Number:
		if v == overflow {
			return "NaN or infinite"
		}
		return fmt.Sprintf("number %.40s", string(v))
	case string:
		return "string"
	case bool:
		return "bool"
	case []any:
		return "array"
	}
	return "object"
}
