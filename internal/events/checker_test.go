package events

import (
	"reflect"
	"testing"
)

func TestNothingThatBreaksARuleIsPlain(t *testing.T) {
	for _, right := range []plain{&Queued{About{ID: "a"}}, &Arrive{Sequence: Sequence{ID: "a"}}, &Step{}, &Row{ID: "a"}} {
		if !right.isPlain() {
			t.Errorf("%+v is not plain", right)
		}
		object := reflect.ValueOf(right).Elem()
		for _, f := range reflect.VisibleFields(object.Type()) {
			required := f.Tag.Get("is") == "required"
			if f.Anonymous || !required && ruleFor(f.Type) == nil {
				continue
			}
			for _, number := range []int64{-1, maxCount + 1} {
				wrong := reflect.New(object.Type())
				wrong.Elem().Set(object)
				if field := wrong.Elem().FieldByIndex(f.Index); required {
					field.SetZero()
				} else {
					spoil(field, number)
				}
				if wrong.Interface().(plain).isPlain() {
					t.Errorf("%T is plain with a wrong %s", right, f.Name)
				}
			}
		}
	}
}

func spoil(field reflect.Value, number int64) {
	switch field.Kind() {
	case reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		spoil(field.Elem(), number)
	case reflect.Slice:
		field.Set(reflect.MakeSlice(field.Type(), 1, 1))
	case reflect.String:
		field.SetString("wrong")
	default:
		field.Set(reflect.ValueOf(number).Convert(field.Type()))
	}
}
