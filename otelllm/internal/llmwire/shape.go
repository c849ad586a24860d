package llmwire

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A shape is a chunk with holes in it. Nearly every chunk of a stream is the
// one before with other text, and comparing bytes shows that some twenty times
// faster than parsing does. A chunk that fits the shape is one more output, and
// says nothing else that is new but for its choice and its running total.
type shape struct {
	holes []hole // in order; none if there is no shape
	tail  []byte // what follows the last
	// choice and total are those of the latest chunk. The total is 0 if it has none.
	choice, total int
}

// A hole is the inside of a string, or a whole number.
type hole struct {
	before     []byte // what lies between the previous hole and this one
	start, end int
	isText     bool
	number     *int // where a number goes, if it is read
}

// changing lists the members that differ from chunk to chunk and are not read.
var changing = []string{"created", "created_at", "sequence_number", "obfuscation", "tokens.0", "tokens_predicted", "usage.total_tokens"}

func (s *shape) forget() { s.holes = s.holes[:0] }

// learn takes its shape from doc, whose only output is o.
func (s *shape) learn(doc gjson.Result, o output) {
	if o.content.Type != gjson.String || len(doc.Raw) > keptBuffer {
		return
	}
	s.choice, s.total = o.choice, 0
	s.cut(o.content, nil)
	s.cut(o.index, &s.choice)
	s.cut(o.total, &s.total)
	for _, path := range changing {
		s.cut(doc.Get(path), nil)
	}
	slices.SortFunc(s.holes, func(a, b hole) int { return cmp.Compare(a.start, b.start) })
	raw, from := []byte(doc.Raw), 0
	for i, h := range s.holes {
		s.holes[i].before, from = raw[from:h.start], h.end
	}
	s.tail = raw[from:]
}

// cut makes a hole of v, if that is text or a number.
func (s *shape) cut(v gjson.Result, number *int) {
	switch end := v.Index + len(v.Raw); v.Type {
	case gjson.String:
		s.holes = append(s.holes, hole{start: v.Index + 1, end: end - 1, isText: true})
	case gjson.Number:
		s.holes = append(s.holes, hole{start: v.Index, end: end, number: number})
	}
}

// match reports whether doc is the shape with something in every hole.
func (s *shape) match(doc []byte) bool {
	for i := range s.holes {
		h := &s.holes[i]
		rest, fits := bytes.CutPrefix(doc, h.before)
		n, size := scanNumber(rest)
		if h.isText {
			size = scanText(rest)
		}
		if !fits || size == 0 || h.number != nil && n > math.MaxInt32 {
			return false
		}
		if h.number != nil {
			*h.number = n
		}
		doc = rest[size:]
	}
	return len(s.holes) > 0 && bytes.Equal(doc, s.tail)
}

// scanText returns the size of the JSON string whose inside starts p, or 0 if it
// is not plainly valid. Rare escapes are left to the parser.
func scanText(p []byte) (size int) {
	for escaped := false; size < len(p) && (escaped || p[size] != '"'); size++ {
		if p[size] < ' ' || escaped && strings.IndexByte(`"\nt`, p[size]) < 0 {
			return 0
		}
		escaped = !escaped && p[size] == '\\'
	}
	return size
}

// scanNumber reads the whole number that starts p. Its size is 0 if there is none.
func scanNumber(p []byte) (n, size int) {
	const maxDigits = 18 // so that it cannot overflow
	for ; size < min(len(p), maxDigits) && '0' <= p[size] && p[size] <= '9'; size++ {
		n = n*10 + int(p[size]-'0')
	}
	if size > 1 && p[0] == '0' {
		return 0, 0
	}
	return n, size
}
