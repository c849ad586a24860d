package historyfile

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/otelllm/otelllm-go/spans"
)

// batchRows is how many rows are gathered before the columns' writers get them.
const batchRows = 128

// An encoder makes the files of one table. It keeps its buffers from file to file.
type encoder struct {
	row    *spans.Row
	groups []group
	weight *float64
	// These are columns too, for those who query.
	host, service, mainCause string

	out    bytes.Buffer
	writer *parquet.GenericWriter[any]
	// values has a batch for each column, and texts the bytes that they point to.
	values [][]parquet.Value
	texts  []byte
}

func newEncoder(table Table) *encoder {
	e := new(encoder)
	row, fields := newRow(table)
	fields = append([]spans.Field{{Column: "host", Value: &e.host}, {Column: "service", Value: &e.service}}, fields...)
	if table != Steps {
		fields = append(fields, spans.Field{Column: "cause", Value: &e.mainCause})
	}
	groups, root := layOut(fields)
	e.row, e.groups = row, groups
	e.weight = fields[slices.IndexFunc(fields, func(f spans.Field) bool { return f.Column == weightColumn })].Value.(*float64)
	e.writer = parquet.NewGenericWriter[any](&e.out, parquet.NewSchema(string(table), root), parquet.Compression(&parquet.Zstd),
		parquet.PageBufferSize(pageBytes), parquet.DataPageStatistics(false))
	e.values = make([][]parquet.Value, len(e.writer.ColumnWriters()))
	return e
}

const pageBytes = 128 << 10

// encode returns a file, which is valid until the next call. The notes come to cover the records.
func (e *encoder) encode(notes Notes, records iter.Seq[spans.Record], sampled bool) (file []byte, err error) {
	defer func() {
		// This runs in an engine's process, which a fault in the library must not end.
		if problem := recover(); problem != nil {
			err = fmt.Errorf("encoding Parquet: %v", problem)
		}
	}()
	e.out.Reset()
	e.writer.Reset(&e.out)
	e.host, e.service = notes.Host, notes.Service
	rows := 0
	for record := range records {
		notes.cover(record)
		e.add(record, sampled)
		rows++
		if rows%batchRows == 0 {
			err = errors.Join(err, e.writeBatch())
		}
	}
	text, notesErr := json.Marshal(notes)
	e.writer.SetKeyValueMetadata(notesKey, string(text))
	err = errors.Join(err, notesErr, e.writeBatch(), e.writer.Close())
	return e.out.Bytes(), err
}

func (e *encoder) add(record spans.Record, sampled bool) {
	e.row.Load(record)
	if r, ok := record.(*spans.Request); ok {
		main, _ := r.MainCause()
		e.mainCause = string(main.Cause)
	}
	if !sampled {
		*e.weight = 1
	}
	first := 0
	for _, g := range e.groups {
		items := 1
		if g.list != nil {
			items = g.list.Len()
		}
		for item := range max(items, 1) {
			if g.list != nil && items > 0 {
				g.list.Load(item)
			}
			for i := range g.columns {
				value, level := parquet.Value{}, 0
				if items > 0 {
					value, level = e.value(&g.columns[i])
				}
				e.values[first+i] = append(e.values[first+i], value.Level(min(item, 1), level, first+i))
			}
		}
		first += len(g.columns)
	}
}

func (e *encoder) value(c *column) (value parquet.Value, level int) {
	if c.Known != nil && !*c.Known {
		return value, c.present - 1
	}
	start := len(e.texts)
	switch p := c.Value.(type) {
	case *int:
		return parquet.Int64Value(int64(*p)), c.present
	case *int64:
		return parquet.Int64Value(*p), c.present
	case *time.Duration:
		return parquet.Int64Value(int64(*p)), c.present
	case *time.Time:
		return parquet.Int64Value(p.UnixMicro()), c.present
	case extraNanos:
		return parquet.Int64Value(int64(p.Nanosecond() % 1000)), c.present
	case *float64:
		return parquet.DoubleValue(*p), c.present
	case *bool:
		return parquet.BooleanValue(*p), c.present
	case *string:
		// One text that is not UTF-8 would make DuckDB refuse the whole column.
		e.texts = append(e.texts, strings.ToValidUTF8(*p, "\uFFFD")...)
	case []byte:
		if len(bytes.TrimLeft(p, "\x00")) > 0 {
			e.texts = hex.AppendEncode(e.texts, p)
		}
	}
	if len(e.texts) == start {
		return value, c.present - 1
	}
	return parquet.ByteArrayValue(e.texts[start:]), c.present
}

func (e *encoder) writeBatch() (err error) {
	if len(e.values[0]) == 0 {
		return nil // The library cannot take that under the race detector.
	}
	for i, w := range e.writer.ColumnWriters() {
		_, columnErr := w.WriteRowValues(e.values[i])
		e.values[i], err = e.values[i][:0], errors.Join(err, columnErr)
	}
	e.texts = e.texts[:0]
	return err
}
