package historyfile

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"

	"github.com/otelllm/otelllm-go/spans"
)

// A File is one that is being read.
type File struct {
	Notes
	table *parquet.File
	// pages are given back once the file has been read.
	pages []parquet.Page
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

func (f *File) release() {
	for _, page := range f.pages {
		parquet.Release(page)
	}
}

// HasText reports whether a column of texts, or of lists of them, has one that passes a test.
func (f *File) HasText(name string, test func(string) bool) (bool, error) {
	plain, err := f.readColumn(name)
	listed, listErr := f.readColumn(name, "list", spans.Element)
	for _, page := range append(plain, listed...) {
		data := page.Data()
		bytes, offsets := data.ByteArray()
		for i, all := 1, string(bytes); i < len(offsets); i++ {
			if test(all[offsets[i-1]:offsets[i]]) {
				return true, nil
			}
		}
	}
	return false, errors.Join(err, listErr)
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
			pages, err := f.readColumn(c.path...)
			if err != nil {
				return nil, fmt.Errorf("column %s: %w", c.path[0], err)
			}
			if givesLength && !slices.ContainsFunc(pages, hasItems) {
				break
			}
			r.vectors = append(r.vectors, &vector{column: c, pages: pages})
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

func hasItems(page parquet.Page) bool {
	return slices.ContainsFunc(page.DefinitionLevels(), func(level byte) bool { return level > 0 })
}

type groupReader struct {
	list    *spans.List
	vectors []*vector
}

func (r *groupReader) next() {
	first := r.vectors[0]
	if r.list == nil {
		first.beginRow()
		first.next()
		return
	}
	for _, v := range r.vectors {
		v.beginRow()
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

// readColumn returns no pages for a column that the file lacks.
func (f *File) readColumn(path ...string) ([]parquet.Page, error) {
	leaf, found := f.table.Schema().Lookup(path...)
	if !found || !leaf.Node.Leaf() {
		return nil, nil
	}
	first := len(f.pages)
	for _, rows := range f.table.RowGroups() {
		pages := rows.ColumnChunks()[leaf.ColumnIndex].Pages()
		page, err := pages.ReadPage()
		for ; err == nil; page, err = pages.ReadPage() {
			f.pages = append(f.pages, page)
		}
		_ = pages.Close() // It only frees buffers.
		if !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	return slices.Clip(f.pages[first:]), nil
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

// A vector reads a column's values out of its pages, which leave out the nulls.
type vector struct {
	// Of the page that is being read, at counts the levels that have been read, and used the values.
	at, levels, used         int
	definitions, repetitions []byte
	numbers                  []int64
	column
	data encoding.Values
	// pages are those that follow.
	pages  []parquet.Page
	recent [16]string
}

// beginRow goes on to the next page if need be. No row is in two.
func (v *vector) beginRow() {
	if v.at == v.levels {
		v.turnPage()
	}
}

func (v *vector) turnPage() {
	page := v.pages[0]
	v.pages, v.at, v.levels, v.used = v.pages[1:], 0, int(page.NumValues()), 0
	v.definitions, v.repetitions, v.data = page.DefinitionLevels(), page.RepetitionLevels(), page.Data()
	if v.data.Kind() == encoding.Int64 {
		v.numbers = v.data.Int64()
	}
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
	i := v.used
	v.used++
	switch p := v.Value.(type) {
	case *int:
		*p = int(v.numbers[i])
	case *int64:
		*p = v.numbers[i]
	case *time.Duration:
		*p = time.Duration(v.numbers[i])
	case *time.Time:
		*p = time.UnixMicro(v.numbers[i]).UTC()
	case extraNanos:
		*p.Time = p.Add(time.Duration(v.numbers[i]))
	case *float64:
		*p = v.data.Double()[i]
	case *bool:
		*p = v.data.Boolean()[i/8]>>(i%8)&1 == 1
	case *string:
		*p = v.own(v.text(i))
	case []byte:
		_, _ = hex.Decode(p, v.text(i)) // An id that is no id finds no trace.
	}
}

func (v *vector) text(i int) []byte {
	bytes, offsets := v.data.ByteArray()
	return bytes[offsets[i]:offsets[i+1]]
}

// own copies a text out of its page, unless it has lately done so.
func (v *vector) own(text []byte) string {
	recent := &v.recent[(len(text)+int(text[len(text)-1]))%len(v.recent)]
	if *recent != string(text) {
		*recent = string(text)
	}
	return *recent
}
