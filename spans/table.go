package spans

import (
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"
)

// A Table holds records of one type by column. It stands between a record and each of its
// stored forms: a span's attributes are one row, and a file of the history is many.
//
// A record's lines in fields.go are run to describe the columns, to append the record to them,
// and to read it back. A table serves one goroutine at a time.
type Table struct {
	Columns []Column

	// history says which form the table is for, since each has a few lines of its own.
	history             bool
	describing, reading bool
	// encoding sends a row's values straight to attributes, and leaves the columns empty.
	encoding   bool
	attributes []attribute.KeyValue
	// next is the column of the next line, and row is the one that is being read.
	next, row int
	// prefix goes before the names of the columns that are being described.
	prefix string
	// engine is that of the last row that was read, and engineCells are what it was read from.
	engine      *Engine
	engineCells []cell
	// byKey finds the columns of attributes, those of lists' items too.
	byKey map[attribute.Key]*Column
	lists []*Column
	// found is the column of the last attribute.
	found *Column
	// seconds is where a list of times is put together.
	seconds []float64
}

// A Column has a value for each row, or none at all if a source lacks it.
type Column struct {
	Kind Kind
	// Optional is true if a number may be [Null]. An empty text is always as good as null.
	Optional bool
	// required keeps an attribute that is zero from being left out.
	required, inList bool
	// usual is the number that an attribute's absence stands for: that of a new record.
	usual int64
	// Texts has the values of a [Text], and Numbers those of any other kind.
	Numbers []int64
	Texts   []string
	// Items has a row for each item of a [List], from all its rows.
	Items *Table

	// Name is the column's in the history, and a stored format.
	Name    string
	key     attribute.Key
	meaning string
	// successor is the column whose attribute last came after this one's.
	successor *Column
}

// A Kind says what the values of a [Column] are.
type Kind uint8

// The kinds.
const (
	Text Kind = iota
	Count
	// Nanoseconds are a duration.
	Nanoseconds
	// Timestamp is in microseconds since 1970, because Spark refuses a finer one.
	Timestamp
	// Float is as [math.Float64bits] gives it.
	Float
	// Flag is 0 or 1.
	Flag
	// List counts the row's items.
	List
)

// Null stands for a number that was not measured.
const Null = math.MinInt64 + 1

// Element names the only column of a list's items, if those are plain values.
const Element = "element"

// NewTable returns an empty table with the history's columns for records of type R.
func NewTable[R Request | Step]() *Table { return newTable(true, any(new(R)).(Record).fields) }

func newTable(history bool, fields func(*Table)) *Table {
	t := &Table{history: history, describing: true}
	fields(t)
	t.describing = false
	t.Reset()
	return t
}

// Append adds a row.
func (t *Table) Append(record Record) {
	t.begin(false)
	record.fields(t)
}

// Read copies the next row to a record that is zero. Its lists are new, and its Engine may be shared.
func (t *Table) Read(record Record) {
	t.begin(true)
	record.fields(t)
}

func (t *Table) begin(reading bool) {
	t.reading, t.next = reading, 0
	if reading {
		t.row++
	}
}

// Reset empties the table.
func (t *Table) Reset() {
	t.row = -1
	for i := range t.Columns {
		c := &t.Columns[i]
		c.Numbers, c.Texts = c.Numbers[:0], c.Texts[:0]
		if c.Items != nil {
			c.Items.Reset()
		}
	}
}

// Len is the number of values.
func (c *Column) Len() int { return len(c.Numbers) + len(c.Texts) }

// add is a line of the table. It takes the field's column in the history, its attribute, a
// pointer to it, and what the span reference says of it.
func (t *Table) add(name string, key attribute.Key, field any, meaning string) *Column {
	if t.describing {
		t.Columns = append(t.Columns, Column{Name: t.prefix + name, key: key, meaning: meaning})
	}
	c := &t.Columns[t.next]
	t.next++
	if t.reading && t.row >= c.Len() {
		return c
	}
	switch p := field.(type) {
	case *string:
		t.moveText(c, p)
	case *int:
		move(t, c, Count, p, nil)
	case *int64:
		move(t, c, Count, p, nil)
	case *Optional[int]:
		move(t, c, Count, &p.Value, &p.Known)
	case countIf:
		move(t, c, Count, p.count, p.known)
	case *time.Duration:
		move(t, c, Nanoseconds, p, nil)
	case *Optional[time.Duration]:
		move(t, c, Nanoseconds, &p.Value, &p.Known)
	case *float64:
		t.moveFloat(c, p, nil)
	case *Optional[float64]:
		t.moveFloat(c, &p.Value, &p.Known)
	case *bool:
		t.moveFlag(c, p)
	default:
		panic("spans: no kind of column fits " + name)
	}
	return c
}

// A countIf is a count within an [Optional] of several.
type countIf struct {
	count *int
	known *bool
}

func (c *Column) always() { c.required = true }

// move copies a number to its column, or from it. Known is nil if the number always is.
func move[N ~int | ~int64](t *Table, c *Column, kind Kind, number *N, known *bool) {
	// A new record is written before it is read, or its fresh memory would fault twice.
	if t.reading {
		if known == nil {
			*number = N(c.Numbers[t.row])
		} else if c.Numbers[t.row] != Null {
			*number, *known = N(c.Numbers[t.row]), true
		}
		return
	}
	n := int64(*number)
	if known != nil && !*known {
		n = Null
	}
	switch {
	case t.encoding:
		if n != c.usual || c.required {
			t.encodeNumber(c, n)
		}
	case t.describing:
		c.Kind, c.Optional, c.usual = kind, known != nil, n
	default:
		c.Numbers = append(c.Numbers, n)
	}
}

func (t *Table) moveText(c *Column, text *string) {
	switch {
	case t.reading:
		*text = c.Texts[t.row]
	case !t.encoding:
		c.Texts = append(c.Texts, *text)
	case *text != "":
		t.attributes = append(t.attributes, c.key.String(*text))
	}
}

func (t *Table) moveFloat(c *Column, x *float64, known *bool) {
	bits := int64(math.Float64bits(*x))
	move(t, c, Float, &bits, known)
	if t.reading {
		*x = math.Float64frombits(uint64(bits))
	}
}

func (t *Table) moveFlag(c *Column, flag *bool) {
	bit := bitOf(*flag)
	move(t, c, Flag, &bit, nil)
	if t.reading {
		*flag = bit == 1
	}
}

func bitOf(flag bool) int64 {
	if flag {
		return 1
	}
	return 0
}

// timestamp adds a time, with a column for the nanoseconds that a [Timestamp] leaves out.
func (t *Table) timestamp(name, nanosName string, at *time.Time) {
	micros, nanos := at.UnixMicro(), time.Duration(at.Nanosecond()%1000)
	t.add(name, "", &micros, "").Kind = Timestamp
	t.add(nanosName, "", &nanos, "")
	if t.reading {
		*at = time.UnixMicro(micros).Add(nanos).UTC()
	}
}

// moment adds a time as the time since another, which takes less room and is what people ask for.
func (t *Table) moment(name string, key attribute.Key, at *time.Time, since time.Time, meaning string) *Column {
	var after Optional[time.Duration]
	if !t.reading {
		after.Value, after.Known = between(since, *at)
	}
	c := t.add(name, key, &after, meaning)
	if t.reading && after.Known && !since.IsZero() {
		*at = since.Add(after.Value)
	}
	return c
}

// addList adds a list. A span has an attribute for each field of its items, since backends
// show and index nothing deeper.
func addList[T any](t *Table, name string, items *[]T, fields func(*Table, *T)) {
	n := len(*items)
	c := t.add(name, "", &n, "")
	if t.describing {
		c.Kind, c.Items = List, newTable(t.history, func(t *Table) { fields(t, new(T)) })
	}
	if t.reading && n > 0 {
		*items = make([]T, n)
	}
	for i := range n {
		c.Items.begin(t.reading)
		fields(c.Items, &(*items)[i])
	}
	if t.encoding && n > 0 {
		t.encodeList(c.Items)
	}
}

// addValues adds a list of plain values.
func addValues[T any](t *Table, name string, key attribute.Key, items *[]T, meaning string) {
	addList(t, name, items, func(t *Table, item *T) { t.add(Element, key, item, meaning).always() })
}

// nest adds a part's lines, with a prefix before their names.
func (t *Table) nest(prefix string, fields func(*Table)) {
	t.prefix = prefix
	fields(t)
	t.prefix = ""
}

// addEngine adds the lines of a record's engine, which come first. Rows that say the same
// of it as the one before share that one's.
func (t *Table) addEngine(engine **Engine, fields func(*Engine, *Table)) {
	switch {
	case t.describing:
		fields(new(Engine), t)
		t.engineCells = make([]cell, t.next)
	case !t.reading:
		fields(*engine, t)
	case t.engineChanges() || t.engine == nil:
		t.engine = new(Engine)
		fields(t.engine, t)
		*engine = t.engine
	default:
		*engine, t.next = t.engine, len(t.engineCells)
	}
}

// A cell is a column's value in one row.
type cell struct {
	number int64
	text   string
}

func (t *Table) engineChanges() (changes bool) {
	for i, was := range t.engineCells {
		var now cell
		if c := &t.Columns[i]; t.row < len(c.Texts) {
			now.text = c.Texts[t.row]
		} else if t.row < len(c.Numbers) {
			now.number = c.Numbers[t.row]
		}
		if now != was {
			t.engineCells[i], changes = now, true
		}
	}
	return changes
}
