package spans

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
)

// A Row is the table of fields, bound to a record of the row's own. To write a record in
// any form, Load it and walk the fields. To read one, Reset the row, set its fields, and
// take its Record. A row serves one goroutine at a time.
type Row struct {
	// Engine has the fields of the record's engine, and Fields has the others.
	Engine, Fields []Field

	engine  Engine
	request *flatRequest
	step    *Step
	// cacheConfig is the engine's, as name=value.
	cacheConfig []string
	moments     moments
	// attributes are the fields that a span has.
	attributes []Field
}

// A Field is a line of the table.
type Field struct {
	// Column names the field in the history. It is empty if the field is only an
	// attribute, and [Element] for the items of a list of plain values.
	Column string
	// Key names its attribute, if it is one. A list has an attribute for each field of
	// its items, since backends show and index nothing deeper.
	Key attribute.Key
	// Value is an *int, *int64, *time.Duration, *float64, *bool, *string or *time.Time,
	// the []byte of an id, or a [*List].
	Value any
	// Known says whether the value was measured. It is nil if that is always so.
	Known *bool
	// required keeps an attribute that is zero from being left out.
	required bool
}

// Element is the column of a list's only field, if its items are plain values.
const Element = "element"

// A List is a field with several items, which pass through its Fields one by one.
type List struct {
	Fields []Field
	Items
	// columns is where the fields' attributes are put together.
	columns []listColumn
}

// Items are those of a [List].
type Items interface {
	Len() int
	// Load copies item i to the fields, and Store copies the fields to item i.
	Load(i int)
	Store(i int)
	// Resize gives the list n items, of which the new ones are zero.
	Resize(n int)
}

// NewRow returns a row for records of the same type as like: a request, a step or an engine.
func NewRow(like Record) *Row {
	var engine, own table
	row := new(Row)
	row.engine.fields(&engine)
	switch like.(type) {
	case *Request:
		row.engine.limitFields(&engine)
		row.request = new(flatRequest)
		row.request.fields(&own)
	case *Step:
		row.step = new(Step)
		row.step.fields(&own)
	default:
		row.engine.limitFields(&engine)
		row.cacheConfigField(&own)
	}
	row.Engine, row.Fields, row.moments = engine.fields, own.fields, own.moments
	row.attributes = slices.DeleteFunc(slices.Concat(row.Engine, row.Fields), func(f Field) bool { return !f.isAttribute() })
	return row
}

// Load copies a record to the fields. The row shares its lists, and never changes them.
func (row *Row) Load(record Record) {
	switch r := record.(type) {
	case *Request:
		row.engine, row.request.Request = *r.Engine, *r
		row.request.flatten()
	case *Step:
		row.engine, *row.step = *r.Engine, *r
	case *Engine:
		row.engine, row.cacheConfig = *r, listSettings(r.CacheConfig)
	}
	row.moments.measure()
}

// Reset gives each field the value that it has if a source does not mention it.
func (row *Row) Reset() {
	row.engine, row.cacheConfig = Engine{}, nil
	switch {
	case row.request != nil:
		*row.request = flatRequest{}
		row.request.Weight = 1
	case row.step != nil:
		*row.step = Step{}
		row.step.Weight = 1
	}
	for _, m := range row.moments {
		m.after = Optional[time.Duration]{}
	}
}

// Record returns the record that the fields have been set to. It and its engine are the
// row's own, and valid until the row's next use.
func (row *Row) Record() Record {
	switch {
	case row.request != nil:
		row.request.Engine = &row.engine
		row.request.unflatten()
		row.moments.place()
		return &row.request.Request
	case row.step != nil:
		row.step.Engine = &row.engine
		row.moments.place()
		return row.step
	default:
		row.engine.CacheConfig = parseSettings(row.cacheConfig)
		return &row.engine
	}
}

// A table collects the fields of a record, or of a list's item.
type table struct {
	fields  []Field
	moments moments
}

// add takes a pointer to a [Field.Value], or to an [Optional] of one.
func (t *table) add(column string, key attribute.Key, value any) *Field {
	f := Field{Column: column, Key: key, Value: value}
	if optional, ok := value.(interface{ parts() (any, *bool) }); ok {
		f.Value, f.Known = optional.parts()
	}
	t.fields = append(t.fields, f)
	return &t.fields[len(t.fields)-1]
}

func (o *Optional[T]) parts() (any, *bool) { return &o.Value, &o.Known }

func (f *Field) isAttribute() bool {
	if list, ok := f.Value.(*List); ok {
		return list.Fields[0].isAttribute()
	}
	return f.Key != ""
}

func (f *Field) when(known *bool) { f.Known = known }
func (f *Field) always()          { f.required = true }

// nest adds a part's fields as columns with a prefix, and as no attributes.
func (t *table) nest(prefix string, fields func(*table)) {
	var part table
	fields(&part)
	for _, f := range part.fields {
		t.add(prefix+f.Column, "", f.Value)
	}
}

// A moment is a time that is kept as the time since another, which takes less room and
// is what people ask for.
type moment struct {
	at, since *time.Time
	after     Optional[time.Duration]
}

// moments come after those that they are counted from.
type moments []*moment

func (t *table) moment(column string, key attribute.Key, at, since *time.Time) *Field {
	m := &moment{at: at, since: since}
	t.moments = append(t.moments, m)
	return t.add(column, key, &m.after)
}

func (all moments) measure() {
	for _, m := range all {
		m.after.Value, m.after.Known = between(*m.since, *m.at)
	}
}

func (all moments) place() {
	for _, m := range all {
		if m.after.Known && !m.since.IsZero() {
			*m.at = m.since.Add(m.after.Value)
		}
	}
}

type list[T any] struct {
	items   *[]T
	item    T
	moments moments
	// spare is what Resize uses, since the items may be a loaded record's.
	spare []T
}

func addList[T any](t *table, column string, items *[]T, fields func(*table, *T)) {
	var item table
	l := &list[T]{items: items}
	fields(&item, &l.item)
	l.moments = item.moments
	t.add(column, "", &List{Fields: item.fields, Items: l, columns: make([]listColumn, len(item.fields))})
}

// addValues adds a list of plain values.
func addValues[T any](t *table, column string, key attribute.Key, items *[]T) {
	addList(t, column, items, func(t *table, item *T) { t.add(Element, key, item).always() })
}

func (l *list[T]) Len() int { return len(*l.items) }

func (l *list[T]) Load(i int) {
	l.item = (*l.items)[i]
	l.moments.measure()
}

func (l *list[T]) Store(i int) {
	l.moments.place()
	(*l.items)[i] = l.item
}

func (l *list[T]) Resize(n int) {
	if had := len(*l.items); n > had {
		l.spare = append(append(l.spare[:0], *l.items...), make([]T, n-had)...)
		*l.items = l.spare
	}
	*l.items = (*l.items)[:n]
}
