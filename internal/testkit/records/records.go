// Package records makes records in which every field has a value, so that a form
// which forgets a field fails its test without a word there.
package records

import (
	"math/rand/v2"
	"reflect"
	"strconv"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/otelllm/otelllm-go/spans"
)

// Request returns a request that has ended. With an odd seed, a quarter of its values are left zero.
func Request(seed uint64) *spans.Request {
	r := filled[spans.Request](seed)
	r.Ended, r.State, r.WaitingFor, r.Outcome = r.Arrived.Add(time.Hour), spans.StateDone, "", spans.Stop
	r.Engine.CacheConfig, r.Exported = nil, true
	r.WorstGap.Token++
	for i := range r.Stages {
		r.Stages[i].Rank = spans.Optional[int]{}
	}
	for _, step := range []*spans.KeyStep{&r.FirstStep, &r.FirstTokenStep, &r.WorstGap.Step} {
		step.Number++
	}
	for i := range r.Evictions {
		r.Evictions[i].Step.Number++
	}
	return r
}

// Step is like [Request]. Its engine has only what a step says of one.
func Step(seed uint64) *spans.Step {
	s := filled[spans.Step](seed)
	s.Exported = true
	e := s.Engine
	s.Engine = &spans.Engine{
		Model: e.Model, Name: e.Name, Provider: e.Provider, Run: e.Run,
		MaxModelLen: e.MaxModelLen, MaxAdapters: e.MaxAdapters, DraftTokens: e.DraftTokens,
	}
	return s
}

// Engine is like [Request].
func Engine(seed uint64) *spans.Engine { return filled[spans.Engine](seed) }

// Diff is empty if the records are equal in all that is stored.
func Diff(want, got spans.Record, options ...cmp.Option) string {
	return cmp.Diff(want, got, append(options, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(spans.KeyStep{}, "Span"))...)
}

func filled[T any](seed uint64) *T {
	record := new(T)
	filler{rand.New(rand.NewPCG(seed, 0)), seed%2 == 1}.fill(reflect.ValueOf(record).Elem())
	return record
}

type filler struct {
	*rand.Rand
	sparse bool
}

func (f filler) fill(v reflect.Value) {
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = time.Unix(1e9, f.Int64N(1e14))
	case *spans.StepRange:
		*p = spans.StepRange{First: 5, Last: 5 + f.Int64N(2)}
	case *map[string]string:
		*p = map[string]string{"a": "b=c"}
	case *spans.Engine:
		f.fillParts(v)
		p.Run += "run"
	default:
		mayBeZero := v.Kind() != reflect.Pointer && v.Kind() != reflect.Struct || v.Kind() == reflect.Struct && v.FieldByName("Known").IsValid()
		if !f.sparse || !mayBeZero || f.IntN(4) > 0 {
			f.fillParts(v)
		}
	}
}

func (f filler) fillParts(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(1 + f.Int64N(1<<f.IntN(44)))
	case reflect.Uint8:
		v.SetUint(f.Uint64N(256))
	case reflect.Float64:
		v.SetFloat(1 + f.Float64())
	case reflect.String:
		v.SetString("é" + strconv.Itoa(f.IntN(100)))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(v.Elem())
	case reflect.Struct:
		for _, field := range v.Fields() {
			f.fill(field)
		}
		if known := v.FieldByName("Known"); known.IsValid() {
			known.SetBool(true)
		}
	case reflect.Slice:
		n := 1 + f.IntN(4)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		fallthrough
	default:
		for i := range v.Len() {
			f.fill(v.Index(i))
		}
	}
}
