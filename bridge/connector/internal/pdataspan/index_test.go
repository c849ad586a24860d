package pdataspan

import (
	"slices"
	"testing"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/otel/attribute"
)

func TestAnIndexKnowsOnlyTheExactName(t *testing.T) {
	const letters = "abcdefghijklmnopqrstuvwxyz.ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	for size := wordSize; size <= len(letters); size++ {
		name, attributes := letters[:size], pcommon.NewMap()
		for i := range size {
			attributes.PutInt(name[:i], 0)
			attributes.PutInt(name[:i]+"_"+name[i+1:], 0)
			attributes.PutInt(name[:i+1]+name[i:], 0)
		}
		attributes.PutInt(name, 1)
		var got []int64
		newIndex(readers{attribute.Key(name): func(_ *Decoder, a attr) { got = append(got, a.value.Int()) }}).read(nil, attributes)
		if !slices.Equal(got, []int64{1}) {
			t.Errorf("%s: read the values %v, want only 1", name, got)
		}
	}
}
