package historyfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go"
	parquetformat "github.com/parquet-go/parquet-go/format"

	"github.com/otelllm/otelllm-go/spans"
)

// A File is one that is being read.
type File struct {
	Notes
	table *parquet.File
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
	if f.table, err = parquet.OpenFile(file, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true)); err != nil {
		return fmt.Errorf("not whole Parquet: %w", err)
	}
	notes, _ := f.table.Lookup(notesKey)
	err = json.Unmarshal([]byte(notes), &f.Notes)
	_, misfit := errors.AsType[*json.UnmarshalTypeError](err) // A value that fits no field costs only itself.
	switch {
	case f.Format > format:
		return fmt.Errorf("a later release wrote it, in format %d", f.Format)
	case err != nil && !misfit, !slices.Contains([]Table{Requests, Steps, Open}, f.Table):
		return errors.New("its footer does not say that otelllm wrote it")
	}
	return use(&f)
}

// HasText reports whether some columns of texts, or of lists of them, have one that passes a test.
func (f *File) HasText(test func(string) bool, columns ...string) (found bool, err error) {
	search := func(page parquet.Page) {
		data := page.Data()
		bytes, offsets := data.ByteArray()
		for i, all := 1, string(bytes); i < len(offsets) && !found; i++ {
			found = test(all[offsets[i-1]:offsets[i]])
		}
	}
	for _, name := range columns {
		err = errors.Join(err, eachPage(append(f.chunks(name), f.chunks(name, "list", spans.Element)...), search))
	}
	return found, err
}

// spareTables saves the columns' memory from file to file.
var spareTables = map[Table]*sync.Pool{Requests: {}, Steps: {}, Open: {}}

// Records reads the file's columns. Its rows can then be gone through once, even after the
// file is closed. A request is the caller's, and a step is valid until the next one.
func (f *File) Records() (iter.Seq[spans.Record], error) {
	// A footer has no checksum, and a column whose name is damaged would pass for one that is absent.
	hasName := func(c parquetformat.ColumnChunk, name []string) bool {
		return slices.Equal(c.MetaData.PathInSchema, name)
	}
	for _, rows := range f.table.Metadata().RowGroups {
		if !slices.EqualFunc(rows.Columns, f.table.Schema().Columns(), hasName) {
			return nil, errors.New("its footer contradicts itself on the columns' names")
		}
	}
	table, spare := spareTables[f.Table].Get().(*spans.Table)
	if !spare {
		table = newTable(f.Table)
	}
	rows := 0
	for _, l := range leavesOf(table.Columns) {
		// An earlier release's file may lack a column, and most files have some that say
		// nothing. But a list's first column gives its lengths.
		chunks, givesLengths := f.chunks(l.path...), l.list != nil && l.list.Len() == 0
		if !slices.ContainsFunc(chunks, l.saysSomething) && (!givesLengths || len(chunks) == 0) {
			continue
		}
		if err := eachPage(chunks, func(page parquet.Page) { l.read(page, givesLengths) }); err != nil {
			return nil, fmt.Errorf("column %s: %w", l.path[0], err)
		}
		rows = cmp.Or(l.list, l.Column).Len()
		if int64(rows) != f.table.NumRows() {
			return nil, fmt.Errorf("column %s has %d rows of %d", l.path[0], rows, f.table.NumRows())
		}
	}
	return func(yield func(spans.Record) bool) {
		step := new(spans.Step)
		for range rows {
			var record spans.Record
			if f.Table == Steps {
				*step, record = spans.Step{}, step
			} else {
				record = new(spans.Request)
			}
			table.Read(record)
			if !yield(record) {
				break
			}
		}
		table.Reset()
		spareTables[f.Table].Put(table)
	}, nil
}

// chunks returns none for a column that the file lacks.
func (f *File) chunks(path ...string) (chunks []*parquet.FileColumnChunk) {
	if column, found := f.table.Schema().Lookup(path...); found && column.Node.Leaf() {
		for _, rows := range f.table.RowGroups() {
			chunks = append(chunks, rows.ColumnChunks()[column.ColumnIndex].(*parquet.FileColumnChunk))
		}
	}
	return chunks
}

func eachPage(chunks []*parquet.FileColumnChunk, use func(parquet.Page)) error {
	for _, chunk := range chunks {
		pages := chunk.Pages()
		page, err := pages.ReadPage()
		for ; err == nil; page, err = pages.ReadPage() {
			use(page)
			parquet.Release(page)
		}
		_ = pages.Close() // It only frees buffers.
		if !errors.Is(err, io.EOF) {
			return err
		}
	}
	return nil
}

// saysSomething asks the footer whether a column has more than nulls, or than zeros that go without saying.
func (l leaf) saysSomething(chunk *parquet.FileColumnChunk) bool {
	low, high, bounded := chunk.Bounds()
	isZero := bounded && !nullable(l.Column) && l.Kind != spans.Float && low.Uint64()|high.Uint64() == 0
	return !isZero && chunk.NullCount() < chunk.NumValues()
}

func (l leaf) read(page parquet.Page, givesLengths bool) {
	data, levels := page.Data(), page.DefinitionLevels()
	if givesLengths {
		for i, repeats := range page.RepetitionLevels() {
			if repeats > 0 {
				l.list.Numbers[len(l.list.Numbers)-1]++
			} else {
				l.list.Numbers = append(l.list.Numbers, int64(min(levels[i], 1)))
			}
		}
	}
	switch l.Kind {
	case spans.Text:
		var recent recentTexts
		bytes, offsets := data.ByteArray()
		l.Texts = appendPage(l.Texts, l, page, "", func(i int) string { return recent.own(bytes[offsets[i]:offsets[i+1]]) })
	case spans.Float:
		floats := data.Double()
		l.Numbers = appendPage(l.Numbers, l, page, spans.Null, func(i int) int64 { return int64(math.Float64bits(floats[i])) })
	case spans.Flag:
		bits := data.Boolean()
		l.Numbers = appendPage(l.Numbers, l, page, spans.Null, func(i int) int64 { return int64(bits[i/8] >> (i % 8) & 1) })
	default:
		numbers := data.Int64()
		l.Numbers = appendPage(l.Numbers, l, page, spans.Null, func(i int) int64 { return numbers[i] })
	}
}

// appendPage puts back the nulls, which a page's values leave out.
func appendPage[T any](column []T, l leaf, page parquet.Page, null T, value func(int) T) []T {
	item, present := l.levels()
	levels, used := page.DefinitionLevels(), 0
	column = slices.Grow(column, int(page.NumValues()))
	for i := range page.NumValues() {
		switch {
		case present == 0 || int(levels[i]) == present:
			column, used = append(column, value(used)), used+1
		case int(levels[i]) == item:
			column = append(column, null)
		}
	}
	return column
}

// recentTexts are some that were lately copied out of a page, since most come again.
type recentTexts [16]string

func (r *recentTexts) own(text []byte) string {
	recent := &r[(len(text)+int(text[len(text)-1]))%len(r)]
	if *recent != string(text) {
		*recent = string(text)
	}
	return *recent
}
