package tracefile

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"strconv"

	"github.com/go-faster/jx"
)

// The functions here fail only on text that is not JSON. They pass over a value
// of the wrong type, so that it costs no more than itself.

func object(d *jx.Decoder, each func(d *jx.Decoder, key []byte) error) error {
	if d.Next() != jx.Object {
		return d.Skip()
	}
	return d.ObjBytes(each)
}

func array(d *jx.Decoder, each func(*jx.Decoder) error) error {
	if d.Next() != jx.Array {
		return d.Skip()
	}
	return d.Arr(each)
}

// scalar returns a string's content, or any other value's JSON but null's: numbers come both ways.
func scalar(d *jx.Decoder) ([]byte, error) {
	switch d.Next() {
	case jx.String:
		return d.StrBytes()
	case jx.Null:
		return nil, d.Null()
	default:
		return d.Raw()
	}
}

func atEnd(d *jx.Decoder) error {
	if err := d.Skip(); !errors.Is(err, io.EOF) {
		return errors.New("more text follows")
	}
	return nil
}

// integer also takes 8.0 and 1e3, which programs that know only floats write.
func integer(text []byte) (int64, bool) {
	if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return n, true
	}
	f, err := strconv.ParseFloat(string(text), 64)
	return int64(f), err == nil && f == math.Trunc(f) && math.Abs(f) < math.MaxInt64
}

// parseID fills id from base64, as Tempo writes it, or from hex, which Jaeger may
// write without leading zeros. It leaves id zero unless it reports true.
func parseID(id, text []byte) bool {
	clear(id)
	var buffer [32]byte
	if len(text) > 2*len(id) {
		return false
	}
	digits := append(append(buffer[:0], "00000000000000000000000000000000"[:2*len(id)-len(text)]...), text...)
	if _, err := hex.Decode(id, digits); err == nil {
		return true
	}
	clear(id)
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding, base64.RawStdEncoding, base64.RawURLEncoding} {
		if n, err := encoding.Decode(buffer[:], text); err == nil && n == len(id) {
			copy(id, buffer[:n])
			return true
		}
	}
	return false
}
