package historyfile

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/otelllm/otelllm-go/spans"
)

// A File is one that is being read.
type File struct {
	Notes
	table *parquet.File
	// vectors are given back once the file has been read.
	vectors []*vector
}

// Read opens a file for the time of a call. Whatever is wrong with it is an error, and no panic.
func Read(path string, use func(*File) error) (err error) {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	defer func() {
		if problem := recover(); problem != nil {
			err = fmt.Errorf("its columns do not fit together: %v", problem)
		}
	}()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	var f File
	defer f.release()
	if f.table, err = parquet.OpenFile(file, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true)); err != nil {
		return fmt.Errorf("not whole Parquet: %w", err)
	}
	notes, _ := f.table.Lookup(notesKey)
	switch err := json.Unmarshal([]byte(notes), &f.Notes); {
	case f.Format > format:
		return fmt.Errorf("a later release wrote it, in format %d", f.Format)
	case err != nil || !slices.Contains([]Table{Requests, Steps, Open}, f.Table):
		return errors.New("its footer does not say that otelllm wrote it")
	}
	return use(&f)
}

var spareVectors = sync.Pool{New: func() any { return new(vector) }}

func (f *File) release() {
	for _, v := range f.vectors {
		clear(v.texts)
		*v = vector{definitions: v.definitions[:0], repetitions: v.repetitions[:0], numbers: v.numbers[:0], texts: v.texts[:0]}
		spareVectors.Put(v)
	}
}

// Texts returns the values of a column of texts, or of lists of them, in no relation to
// the rows. The list is valid while the file is open.
func (f *File) Texts(name string) ([]string, error) {
	for _, path := range [][]string{{name}, {name, "list", spans.Element}} {
		if v, err := f.vector(path); v != nil || err != nil {
			return v.texts, err
		}
	}
	return nil, nil
}

// Records returns the rows that are wanted. The test is lent each record.
func (f *File) Records(wanted func(spans.Record) bool) (records []spans.Record, err error) {
	row, fields := newRow(f.Table)
	groups, _ := layOut(fields)
	var readers []groupReader
	for _, g := range groups {
		r := groupReader{list: g.list}
		for _, c := range g.columns {
			// An earlier release's file may lack a column, and most files have some that say
			// nothing. But a list's first column gives its length.
			givesLength := g.list != nil && len(r.vectors) == 0
			if !givesLength && f.isBlank(&c) {
				continue
			}
			v, err := f.vector(c.path)
			if err != nil {
				return nil, fmt.Errorf("column %s: %w", c.path[0], err)
			}
			if v == nil || givesLength && !slices.ContainsFunc(v.definitions, func(level byte) bool { return level > 0 }) {
				break
			}
			v.column, r.vectors = c, append(r.vectors, v)
		}
		if len(r.vectors) > 0 {
			readers = append(readers, r)
		}
	}
	for range f.table.NumRows() {
		row.Reset()
		for i := range readers {
			readers[i].next()
		}
		if record := row.Record(); wanted(record) {
			records = append(records, spans.Detach(record))
		}
	}
	return records, nil
}

type groupReader struct {
	list    *spans.List
	vectors []*vector
}

func (r *groupReader) next() {
	first := r.vectors[0]
	if r.list == nil {
		first.next()
		return
	}
	if first.definitions[first.at] == 0 {
		for _, v := range r.vectors {
			v.at++
		}
		return
	}
	items := 1
	for first.at+items < len(first.repetitions) && first.repetitions[first.at+items] > 0 {
		items++
	}
	r.list.Resize(items)
	for i := range items {
		r.list.Load(i)
		for _, v := range r.vectors {
			v.next()
		}
		r.list.Store(i)
	}
}

// A vector is all of a column. Its values leave out the nulls.
type vector struct {
	column
	definitions, repetitions []byte
	numbers                  []int64
	texts                    []string
	// at counts the levels that have been read, and used the values.
	at, used int
	recent   [16]string
}

func (f *File) vector(path []string) (v *vector, err error) {
	leaf, found := f.table.Schema().Lookup(path...)
	if !found || !leaf.Node.Leaf() {
		return v, nil
	}
	v = spareVectors.Get().(*vector)
	f.vectors = append(f.vectors, v)
	for _, rows := range f.table.RowGroups() {
		pages := rows.ColumnChunks()[leaf.ColumnIndex].Pages()
		for err == nil {
			var page parquet.Page
			if page, err = pages.ReadPage(); err == nil {
				v.add(page)
				parquet.Release(page)
			}
		}
		_ = pages.Close() // It only frees buffers.
		if !errors.Is(err, io.EOF) {
			return v, err
		}
		err = nil
	}
	return v, nil
}

func (v *vector) add(page parquet.Page) {
	v.definitions = append(v.definitions, page.DefinitionLevels()...)
	v.repetitions = append(v.repetitions, page.RepetitionLevels()...)
	data, n := page.Data(), int(page.NumValues()-page.NumNulls())
	switch page.Type().Kind() {
	case parquet.ByteArray:
		bytes, offsets := data.ByteArray()
		all := string(bytes)
		v.texts = slices.Grow(v.texts, n)
		for i := range n {
			v.texts = append(v.texts, all[offsets[i]:offsets[i+1]])
		}
	case parquet.Boolean:
		for i := range n {
			v.numbers = append(v.numbers, int64(data.Boolean()[i/8]>>(i%8)&1))
		}
	case parquet.Double:
		for _, x := range data.Double() {
			v.numbers = append(v.numbers, int64(math.Float64bits(x)))
		}
	default:
		v.numbers = append(v.numbers, data.Int64()...)
	}
}

// isBlank asks the footer whether a column is all null, or all that goes without saying.
func (f *File) isBlank(c *column) bool {
	leaf, found := f.table.Schema().Lookup(c.path...)
	return !found || !slices.ContainsFunc(f.table.RowGroups(), func(rows parquet.RowGroup) bool {
		chunk := rows.ColumnChunks()[leaf.ColumnIndex].(*parquet.FileColumnChunk)
		low, high, bounded := chunk.Bounds()
		isZero := bounded && !c.nullable && c.Column != weightColumn && low.Uint64()|high.Uint64() == 0
		return !isZero && chunk.NullCount() < chunk.NumValues()
	})
}

// next gives the field its value in the next row or item.
func (v *vector) next() {
	v.at++
	if v.nullable && int(v.definitions[v.at-1]) < v.present {
		return
	}
	if v.Known != nil {
		*v.Known = true
	}
	// These two are most of the columns, and a test for each is quicker than the switch.
	if p, ok := v.Value.(*int); ok {
		*p, v.used = int(v.numbers[v.used]), v.used+1
		return
	}
	if p, ok := v.Value.(*time.Duration); ok {
		*p, v.used = time.Duration(v.numbers[v.used]), v.used+1
		return
	}
	switch p := v.Value.(type) {
	case *string:
		*p = v.own(v.texts[v.used])
	case []byte:
		_, _ = hex.Decode(p, []byte(v.texts[v.used])) // An id that is no id finds no trace.
	case *int64:
		*p = v.numbers[v.used]
	case *time.Time:
		*p = time.UnixMicro(v.numbers[v.used]).UTC()
	case extraNanos:
		*p.Time = p.Add(time.Duration(v.numbers[v.used]))
	case *float64:
		*p = math.Float64frombits(uint64(v.numbers[v.used]))
	case *bool:
		*p = v.numbers[v.used] != 0
	}
	v.used++
}

// own copies a text out of its page, lest one record that is kept hold on to all of that.
func (v *vector) own(text string) string {
	recent := &v.recent[(len(text)+int(text[len(text)-1]))%len(v.recent)]
	if *recent != text {
		*recent = strings.Clone(text)
	}
	return *recent
}
