package llmwire

import (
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
	choice int
	holes  []hole // in order; none if there is no shape
	tail   string // what follows the last
}

// A hole is the inside of a string, or a whole number.
type hole struct {
	before     string // what lies between the previous hole and this one
	start, end int
	holds      filling
}

type filling int

const (
	anyText filling = iota
	anyNumber
	choiceIndex
	runningTotal
)

// maxDigits keeps a number in a hole from overflowing.
const maxDigits = 18

// changing lists the members that differ from chunk to chunk and are not read.
var changing = []string{"created", "created_at", "sequence_number", "obfuscation", "tokens.0", "tokens_predicted", "usage.total_tokens"}

func (s *shape) forget() { s.holes, s.tail = s.holes[:0], "" }

// learn takes its shape from doc, whose only output is o.
func (s *shape) learn(doc gjson.Result, o output) {
	if o.content.Type != gjson.String || len(doc.Raw) > keptBuffer {
		return
	}
	s.choice = o.choice
	s.cut(o.content, anyText)
	s.cut(o.index, choiceIndex)
	s.cut(o.total, runningTotal)
	for _, path := range changing {
		if v := doc.Get(path); v.Type == gjson.String {
			s.cut(v, anyText)
		} else {
			s.cut(v, anyNumber)
		}
	}
	slices.SortFunc(s.holes, func(a, b hole) int { return a.start - b.start })
	raw, from := strings.Clone(doc.Raw), 0
	for i, h := range s.holes {
		s.holes[i].before, from = raw[from:h.start], h.end
	}
	s.tail = raw[from:]
}

// cut makes a hole of v, if that is text or a number.
func (s *shape) cut(v gjson.Result, holds filling) {
	switch end := v.Index + len(v.Raw); {
	case holds == anyText:
		s.holes = append(s.holes, hole{start: v.Index + 1, end: end - 1})
	case v.Type == gjson.Number:
		s.holes = append(s.holes, hole{start: v.Index, end: end, holds: holds})
	}
}

// match reports whether doc is the shape with something in every hole. The total
// is 0 if the shape has none.
func (s *shape) match(doc []byte) (choice, total int, ok bool) {
	choice = s.choice
	for i := range s.holes {
		h := &s.holes[i]
		if len(doc) < len(h.before) || string(doc[:len(h.before)]) != h.before {
			return 0, 0, false
		}
		doc = doc[len(h.before):]
		var size int
		switch h.holds {
		case anyText:
			size = scanText(doc)
		case anyNumber:
			_, size = scanNumber(doc)
		case choiceIndex:
			choice, size = scanNumber(doc)
		case runningTotal:
			total, size = scanNumber(doc)
		}
		if size == 0 {
			return 0, 0, false
		}
		doc = doc[size:]
	}
	return choice, total, len(s.holes) > 0 && string(doc) == s.tail && max(choice, total) <= math.MaxInt32
}

// scanText returns the size of the JSON string whose inside starts p, or 0 if it
// is not plainly valid. Rare escapes are left to the parser.
func scanText(p []byte) (size int) {
	for ; size < len(p) && p[size] != '"'; size++ {
		switch {
		case p[size] < ' ':
			return 0
		case p[size] == '\\':
			if size++; size == len(p) || strings.IndexByte(`"\nt`, p[size]) < 0 {
				return 0
			}
		}
	}
	return size
}

// scanNumber reads the whole number that starts p. Its size is 0 if there is none.
func scanNumber(p []byte) (n, size int) {
	for ; size < min(len(p), maxDigits) && '0' <= p[size] && p[size] <= '9'; size++ {
		n = n*10 + int(p[size]-'0')
	}
	if size > 1 && p[0] == '0' {
		return 0, 0
	}
	return n, size
}
