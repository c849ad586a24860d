package tracefile

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"
	"time"
	"unique"

	"github.com/go-faster/jx"
)

// A cursor walks JSON. It passes over a value that has the wrong type or is not asked for,
// so that it costs no more than itself, and fails only on text that is not JSON.
type cursor struct {
	json jx.Decoder
	// err is the first error, which ends the walk.
	err error
	// unread is true of a member's value until it is asked for.
	unread bool
}

func (c *cursor) reset(text []byte) {
	c.json.ResetBytes(text)
	c.err = nil
}

func (c *cursor) done(err error) { c.err, c.unread = cmp.Or(c.err, err), false }

func (c *cursor) object(each func(key []byte)) {
	if c.json.Next() != jx.Object {
		c.done(c.json.Skip())
		return
	}
	c.done(c.json.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		c.unread = true
		each(key)
		if c.unread {
			return c.json.Skip()
		}
		return c.err
	}))
}

func (c *cursor) array(each func()) {
	if c.json.Next() != jx.Array {
		c.done(c.json.Skip())
		return
	}
	c.done(c.json.Arr(func(*jx.Decoder) error {
		each()
		return c.err
	}))
}

// scalar returns a string's content, or any other value's JSON but null's: numbers come both ways.
func (c *cursor) scalar() (text []byte) {
	var err error
	switch c.json.Next() {
	case jx.String:
		text, err = c.json.StrBytes()
	case jx.Null:
		err = c.json.Null()
	default:
		text, err = c.json.Raw()
	}
	c.done(err)
	return text
}

// text is for keys and names, which come again and again, and so are allocated only once.
func (c *cursor) text() string { return unique.Make(string(c.scalar())).Value() }

// time returns the zero time for a value that is none.
func (c *cursor) time(unit time.Duration) time.Time {
	n, ok := integer(c.scalar())
	if !ok || n < 0 || n > math.MaxInt64/int64(unit) {
		return time.Time{}
	}
	return time.Unix(0, n*int64(unit)).UTC()
}

// integer also takes 8.0 and 1e3, which programs that know only floats write.
func integer(text []byte) (int64, bool) {
	if len(text) == 0 {
		return 0, false // An error would be slow to make.
	}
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
