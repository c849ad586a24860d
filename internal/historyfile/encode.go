package historyfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/otelllm/otelllm-go/internal/pack"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// batchRows is how many rows are gathered before the columns' writers get them.
	batchRows = 128
	pageBytes = 128 << 10
)

// An encoder makes the files of one table. It keeps its buffers from file to file.
type encoder struct {
	table  *spans.Table
	weight *spans.Column
	// process has the host and the service, which are columns too for those who query.
	process []spans.Column
	leaves  []leaf
	values  []parquet.Value
	out     bytes.Buffer
	writer  *parquet.GenericWriter[any]
}

func newEncoder(table Table) *encoder {
	e := &encoder{table: newTable(table), process: []spans.Column{{Name: "host"}, {Name: "service"}}}
	e.leaves = append(leavesOf(e.process), leavesOf(e.table.Columns)...)
	e.weight = e.leaves[slices.IndexFunc(e.leaves, func(l leaf) bool { return l.Name == "weight" })].Column
	schema := parquet.NewSchema(string(table), groupOf(slices.Concat(e.process, e.table.Columns)))
	e.writer = parquet.NewGenericWriter[any](&e.out, schema, parquet.Compression(&parquet.Zstd),
		parquet.PageBufferSize(pageBytes), parquet.DataPageStatistics(false))
	return e
}

// encode returns a file of packed records, which is valid until the next call. The notes come to cover them.
func (e *encoder) encode(notes Notes, packed []byte, sampled bool) (file []byte, err error) {
	defer func() {
		// This runs in an engine's process, which a fault in the library must not end.
		if problem := recover(); problem != nil {
			err = fmt.Errorf("encoding Parquet: %v", problem)
		}
	}()
	e.out.Reset()
	e.writer.Reset(&e.out)
	for record := range pack.Records(packed) {
		notes.cover(record)
		e.table.Append(record)
		if !sampled {
			e.weight.Numbers[e.rows()-1] = int64(math.Float64bits(1))
		}
		if e.rows() == batchRows {
			err = errors.Join(err, e.writeBatch(notes.Process))
		}
	}
	if e.rows() > 0 { // The library cannot take an empty batch under the race detector.
		err = errors.Join(err, e.writeBatch(notes.Process))
	}
	text, notesErr := json.Marshal(notes)
	e.writer.SetKeyValueMetadata(notesKey, string(text))
	err = errors.Join(err, notesErr, e.writer.Close())
	return e.out.Bytes(), err
}

func (e *encoder) rows() int { return e.table.Columns[0].Len() }

func (e *encoder) writeBatch(of Process) (err error) {
	e.process[0].Texts, e.process[1].Texts = slices.Repeat([]string{of.Host}, e.rows()), slices.Repeat([]string{of.Service}, e.rows())
	for i, w := range e.writer.ColumnWriters() {
		e.values = e.leaves[i].appendValues(e.values[:0], i, e.rows())
		_, columnErr := w.WriteRowValues(e.values)
		err = errors.Join(err, columnErr)
	}
	e.table.Reset()
	return err
}

func (l leaf) appendValues(values []parquet.Value, index, rows int) []parquet.Value {
	null, present := l.levels()
	next := 0
	for row := range rows {
		items := 1
		if l.list != nil {
			items = int(l.list.Numbers[row])
		}
		if items == 0 {
			values = append(values, parquet.NullValue().Level(0, 0, index))
		}
		for item := range items {
			value, level := l.value(next), present
			if value.IsNull() {
				level = null
			}
			values, next = append(values, value.Level(min(item, 1), level, index)), next+1
		}
	}
	return values
}

func (l leaf) value(i int) parquet.Value {
	switch {
	case l.Kind == spans.Text && l.Texts[i] == "", l.Optional && l.Numbers[i] == spans.Null:
		return parquet.NullValue()
	case l.Kind == spans.Text:
		// One text that is not UTF-8 would make DuckDB refuse the whole column.
		return parquet.ByteArrayValue([]byte(strings.ToValidUTF8(l.Texts[i], "\uFFFD")))
	case l.Kind == spans.Float:
		return parquet.DoubleValue(math.Float64frombits(uint64(l.Numbers[i])))
	case l.Kind == spans.Flag:
		return parquet.BooleanValue(l.Numbers[i] == 1)
	default:
		return parquet.Int64Value(l.Numbers[i])
	}
}
