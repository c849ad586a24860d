package historyfile

import (
	"slices"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/otelllm/otelllm-go/spans"
)

// This file makes a table's columns from the table of fields.

// weightColumn is the one whose default is not zero.
const weightColumn = "weight"

// A column is a field of a record, or of the items of a list.
type column struct {
	spans.Field
	path []string
	// present is Parquet's definition level of a value. Below that it is null, or its list is empty.
	present  int
	nullable bool
}

// A group is the one column of a field, or all those of a list.
type group struct {
	list    *spans.List
	columns []column
}

// newRow returns a row for a table's records, and the fields that the table has of them.
func newRow(table Table) (*spans.Row, []spans.Field) {
	row := spans.NewRow(new(spans.Request))
	if table == Steps {
		row = spans.NewRow(new(spans.Step))
	}
	var fields []spans.Field
	for _, f := range slices.Concat(row.Engine, row.Fields) {
		if f.Column != "" {
			fields = append(fields, f)
		}
		if t, ok := f.Value.(*time.Time); ok {
			fields = append(fields, spans.Field{Column: f.Column + "_extra_ns", Value: extraNanos{t}})
		}
	}
	return row, fields
}

// extraNanos are those that a timestamp leaves out. It has microseconds, since Spark refuses a finer one.
type extraNanos struct{ *time.Time }

func layOut(fields []spans.Field) (groups []group, schema parquet.Node) {
	var root orderedGroup
	for _, f := range fields {
		list, isList := f.Value.(*spans.List)
		if !isList {
			c := newColumn(f, 0, f.Column)
			groups = append(groups, group{columns: []column{c}})
			root.add(f.Column, c.node())
			continue
		}
		g := group{list: list}
		var item orderedGroup
		for _, part := range list.Fields {
			c := newColumn(part, 1, slices.Compact([]string{f.Column, "list", spans.Element, part.Column})...)
			g.columns = append(g.columns, c)
			item.add(part.Column, c.node())
		}
		element, plain := item.Group[spans.Element]
		if !plain {
			element = item
		}
		groups = append(groups, g)
		root.add(f.Column, parquet.List(element))
	}
	return groups, root
}

// newColumn makes null of what is unknown, and of a text or an id that is empty.
func newColumn(f spans.Field, depth int, path ...string) column {
	c := column{Field: f, path: path, present: depth, nullable: f.Known != nil}
	switch f.Value.(type) {
	case *string, []byte:
		c.nullable = true
	}
	if c.nullable {
		c.present++
	}
	return c
}

func (c *column) node() (node parquet.Node) {
	switch c.Value.(type) {
	case *string, []byte:
		node = parquet.String()
	case *bool:
		node = parquet.Leaf(parquet.BooleanType)
	case *float64:
		node = parquet.Leaf(parquet.DoubleType)
	case *time.Time:
		node = parquet.Encoded(parquet.Timestamp(parquet.Microsecond), &parquet.DeltaBinaryPacked)
	default:
		node = parquet.Encoded(parquet.Int(64), &parquet.DeltaBinaryPacked)
	}
	if c.nullable {
		return parquet.Optional(node)
	}
	return node
}

// An orderedGroup keeps its fields in order, where a [parquet.Group] sorts them.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g *orderedGroup) add(name string, node parquet.Node) {
	if g.Group == nil {
		g.Group = parquet.Group{}
	}
	g.Group[name], g.fields = node, append(g.fields, parquet.Group{name: node}.Fields()...)
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }
