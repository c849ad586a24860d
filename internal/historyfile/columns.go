package historyfile

import (
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/otelllm/otelllm-go/spans"
)

// This file lays a table's columns out as Parquet has them.

// newTable returns the columns of a kind of file. Open requests have those of any other.
func newTable(table Table) *spans.Table {
	if table == Steps {
		return spans.NewTable[spans.Step]()
	}
	return spans.NewTable[spans.Request]()
}

// A leaf is a column of a record, or of the items of a list.
type leaf struct {
	*spans.Column
	// list is nil for a column of the record.
	list *spans.Column
	path []string
}

func leavesOf(columns []spans.Column) (leaves []leaf) {
	for i := range columns {
		c := &columns[i]
		if c.Kind != spans.List {
			leaves = append(leaves, leaf{c, nil, []string{c.Name}})
			continue
		}
		for j := range c.Items.Columns {
			item := &c.Items.Columns[j]
			leaves = append(leaves, leaf{item, c, slices.Compact([]string{c.Name, "list", spans.Element, item.Name})})
		}
	}
	return leaves
}

func nullable(c *spans.Column) bool { return c.Optional || c.Kind == spans.Text }

// levels are Parquet's definition levels. Below that of an item, the list is empty. Below
// that of a value, it is null.
func (l leaf) levels() (item, value int) {
	if l.list != nil {
		item = 1
	}
	if nullable(l.Column) {
		return item, item + 1
	}
	return item, item
}

func nodeOf(c *spans.Column) (node parquet.Node) {
	switch c.Kind {
	case spans.List:
		if first := &c.Items.Columns[0]; first.Name == spans.Element {
			return parquet.List(nodeOf(first))
		}
		return parquet.List(groupOf(c.Items.Columns))
	case spans.Text:
		node = parquet.String()
	case spans.Flag:
		node = parquet.Leaf(parquet.BooleanType)
	case spans.Float:
		node = parquet.Leaf(parquet.DoubleType)
	case spans.Timestamp:
		node = parquet.Encoded(parquet.Timestamp(parquet.Microsecond), &parquet.DeltaBinaryPacked)
	default:
		node = parquet.Encoded(parquet.Int(64), &parquet.DeltaBinaryPacked)
	}
	if nullable(c) {
		return parquet.Optional(node)
	}
	return node
}

// An orderedGroup keeps its fields in order, where a [parquet.Group] sorts them.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func groupOf(columns []spans.Column) orderedGroup {
	g := orderedGroup{Group: parquet.Group{}}
	for _, c := range columns {
		g.Group[c.Name] = nodeOf(&c)
		g.fields = append(g.fields, parquet.Group{c.Name: g.Group[c.Name]}.Fields()...)
	}
	return g
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }
