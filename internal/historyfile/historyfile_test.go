package historyfile

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/otelllm/otelllm-go/internal/testkit/records"
	"github.com/otelllm/otelllm-go/spans"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(path string) (notes Notes, all []spans.Record, err error) {
	err = Read(path, func(f *File) error {
		notes = f.Notes
		rows, err := f.Records()
		if err != nil {
			return err
		}
		for record := range rows {
			if step, lent := record.(*spans.Step); lent {
				record = new(*step)
			}
			all = append(all, record)
		}
		return nil
	})
	return notes, all, err
}

func readTable(t *testing.T, dir string, table Table) (notes []Notes, all []spans.Record) {
	t.Helper()
	files := List([]string{dir}, func(err error) { t.Error(err) })
	for _, file := range files {
		if file.Table == table {
			n, found, err := readFile(file.Path)
			check(t, err)
			notes, all = append(notes, n), append(all, found...)
		}
	}
	return notes, all
}

var noon = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

func stepAt(number int, end time.Time) *spans.Step {
	return &spans.Step{Engine: engine, Number: int64(number), Start: end.Add(-time.Millisecond), End: end}
}

var engine = &spans.Engine{Model: "m", Run: "run", CacheConfig: map[string]string{"block_size": "16"}}

func TestEveryFieldComesBack(t *testing.T) {
	dir := t.TempDir()
	copier := NewCopier(dir)
	want := map[Table][]spans.Record{}
	for seed := range uint64(2 * batchRows) {
		r := records.Request(seed)
		r.FirstStep, r.FirstTokenStep = spans.KeyStep{Number: r.FirstStep.Number}, spans.KeyStep{Number: r.FirstTokenStep.Number}
		want[Requests], want[Steps] = append(want[Requests], r), append(want[Steps], records.Step(seed))
	}
	byEnd := func(a, b spans.Record) int {
		_, _, first := spans.Extent(a)
		_, _, second := spans.Extent(b)
		return first.Compare(second)
	}
	for _, table := range []Table{Requests, Steps} {
		slices.SortFunc(want[table], byEnd)
		for _, record := range want[table] {
			check(t, copier.Add(Process{Host: "h"}, record))
		}
		check(t, copier.Flush())
		_, got := readTable(t, dir, table)
		slices.SortFunc(got, byEnd)
		for i, record := range want[table] {
			if diff := records.Diff(record, got[i], cmpopts.IgnoreFields(spans.Export{}, "Exported"), cmpopts.IgnoreFields(spans.Ref{}, "SpanID")); diff != "" {
				t.Fatalf("%s %d (-want +got):\n%s", table, i, diff)
			}
		}
	}
	whole := records.Engine(0)
	if notes := NewEngine(whole, nil); !cmp.Equal(whole, notes.Record()) {
		t.Errorf("an engine (-want +got):\n%s", cmp.Diff(whole, notes.Record()))
	}
}

func TestEachRecordIsOnceInTheFolderOfItsDayAfterEveryFlush(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	w, added := NewWriter(dir, 1<<20, Process{}), 0
	for range 8 {
		for range random.IntN(400) {
			added++
			step := stepAt(added, noon.Add(time.Duration(added)*2*time.Minute))
			step.Weight = 100
			w.Add(step)
		}
		check(t, w.Flush())
		_, got := readTable(t, dir, Steps)
		for i, record := range got {
			if s := record.(*spans.Step); s.Number != int64(i+1) || s.Weight != 1 || len(got) != added {
				t.Fatalf("of %d steps, %d are there, and number %d is %+v", added, len(got), i+1, s)
			}
		}
	}
	for _, file := range List([]string{dir}, nil) {
		notes, _, _ := readFile(file.Path)
		info, err := os.Stat(file.Path)
		if err != nil || info.Mode().Perm() != 0o600 || notes.Last.Truncate(24*time.Hour) != file.Day {
			t.Errorf("%s reaches to %v, and is %v", file.Path, notes.Last, info.Mode())
		}
	}
}

func TestColumnsOfManyPagesStayInStep(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(5, 6))
	w := NewWriter(dir, 0, Process{})
	var want []spans.Record
	for i := range 3000 {
		s := stepAt(i, noon)
		s.Weight, s.Profiled, s.Where = 1, random.IntN(2) == 0, strings.Repeat("w", random.IntN(2)*300)
		for range random.IntN(4) {
			s.Operators = append(s.Operators, spans.Operator{Name: strings.Repeat("o", 1+random.IntN(200)), Time: time.Duration(i)})
		}
		w.Add(s)
		want = append(want, s)
	}
	check(t, w.Close())
	_, got := readTable(t, dir, Steps)
	for i, record := range want {
		if a, b := record.(*spans.Step), got[i].(*spans.Step); a.Where != b.Where || a.Profiled != b.Profiled || !slices.Equal(a.Operators, b.Operators) {
			t.Fatalf("got %+v, want %+v", b, a)
		}
	}
}

func TestRecordsInAnyOrderGoToTheirDays(t *testing.T) {
	dir := t.TempDir()
	copier := NewCopier(dir)
	check(t, copier.Add(Process{}, engine))
	for i := range 30 {
		check(t, copier.Add(Process{}, stepAt(i, noon.AddDate(0, 0, -i%3))))
	}
	check(t, copier.Flush())
	days := 0
	for _, file := range List([]string{dir}, nil) {
		if notes, steps, _ := readFile(file.Path); len(steps) == 10 && notes.First.Truncate(day).Equal(file.Day) {
			days++
		}
	}
	// The second flush finds that the other days have had no more, and lets go of them.
	if check(t, copier.Flush()); days != 3 || len(copier.writers[Process{}].segments) != 1 {
		t.Errorf("%d days have their own steps, and %d segments are held", days, len(copier.writers[Process{}].segments))
	}
}

func TestLossesThatAreFarApartStaySo(t *testing.T) {
	dir := t.TempDir()
	w := NewWriter(dir, 0, Process{})
	for _, after := range []time.Duration{0, time.Second, time.Hour} {
		w.Add(&spans.Loss{Reason: spans.LossLostEvent, Count: 1, Start: noon.Add(after), End: noon.Add(after)})
	}
	check(t, w.Close())
	if notes, _ := readTable(t, dir, Requests); len(notes[0].Losses) != 2 || notes[0].Losses[0].Count != 2 {
		t.Errorf("got %+v", notes[0].Losses)
	}
}

func TestWritersShareTheBoundAndDeleteOnlyTheirOldest(t *testing.T) {
	const bound = 200_000
	dir := t.TempDir()
	others := []string{"notes.txt", "steps/day=2026-01-31/mine.parquet", "steps/day=2026-01-31/120000-abc-1.parquet", "open/x.lock", "copy/day=2026-01-31/120000-aaaaaaaaaaaaaaaa-1.parquet"}
	for _, name := range others {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		check(t, os.Chtimes(filepath.Join(dir, name), noon, noon))
	}
	writers := []*Writer{NewWriter(dir, bound, Process{}), NewWriter(dir, bound, Process{})}
	check(t, writers[0].WriteOpen(noon, nil, nil))
	const steps = 9000
	for i := range steps {
		if w := writers[i/100%2]; w.Add(stepAt(i, noon.Add(time.Duration(i)*time.Second))) || i == steps-1 {
			check(t, w.Flush())
			var total int64
			check(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error {
				info, err := entry.Info()
				if err == nil && !entry.IsDir() {
					total += info.Size()
				}
				return err
			}))
			if total > bound {
				t.Fatalf("after step %d the folder has %d bytes", i, total)
			}
		}
	}
	notes, _ := readTable(t, dir, Steps)
	if len(notes) < 4 || notes[0].First.Before(noon.Add(1000*time.Second)) || notes[len(notes)-1].Last.Before(noon.Add((steps-200)*time.Second)) {
		t.Errorf("%d files are left, from %v to %v", len(notes), notes[0].First, notes[len(notes)-1].Last)
	}
	for _, name := range append(others, "open/"+filepath.Base(writers[0].lock.Name())) {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			t.Error(err)
		}
	}
}

func TestWhatWaitsForTheDiskIsBoundedAndItsLossIsMarked(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "history")
	check(t, os.WriteFile(dir, nil, 0o600))
	w := NewWriter(dir, 0, Process{})
	const steps = 80
	for i := range steps {
		step := stepAt(i, noon.Add(time.Duration(i)*time.Second))
		step.Where = strings.Repeat("x", 1<<20)
		w.Add(step)
	}
	if w.Flush() == nil {
		t.Fatal("a file was taken for a folder")
	}
	check(t, os.Remove(dir))
	check(t, w.Close())
	_, kept := readTable(t, dir, Steps)
	notes, _ := readTable(t, dir, Requests)
	var lost spans.Loss
	for _, n := range notes {
		for _, loss := range n.Losses {
			lost.Add(loss)
		}
	}
	if lost.Count == 0 || int(lost.Count)+len(kept) != steps || !lost.Start.Equal(noon) || !lost.End.Before(kept[0].(*spans.Step).End) {
		t.Errorf("%d steps were kept, and the marks add up to %+v", len(kept), lost)
	}
}

func TestDamageIsAnErrorOrChangesNoRow(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(3, 4))
	w := NewWriter(dir, 0, Process{})
	for i := range 200 {
		w.Add(stepAt(i, noon.Add(time.Duration(random.Int64N(1e12)))))
	}
	check(t, w.Close())
	path := List([]string{dir}, nil)[0].Path
	whole, err := os.ReadFile(path)
	check(t, err)
	_, want, _ := readFile(path)
	refused := 0
	for i := range 150 {
		damaged := slices.Clone(whole)
		if at := random.IntN(len(whole)); i%10 == 0 {
			damaged = damaged[:at]
		} else {
			clear(damaged[at:min(at+64, len(whole))])
		}
		check(t, os.WriteFile(path, damaged, 0o600))
		if _, got, err := readFile(path); err != nil {
			refused++
		} else if !reflect.DeepEqual(want, got) {
			t.Fatalf("damage %d was read as other rows", i)
		}
	}
	check(t, os.WriteFile(path, bytes.Replace(whole, []byte("duration_ns"), []byte("duration^ns"), 1), 0o600))
	if _, got, err := readFile(path); err == nil {
		t.Errorf("with a column's name damaged, the first step is %+v", got[0])
	}
	check(t, os.WriteFile(path, bytes.Replace(whole, []byte(`"format":1`), []byte(`"format":2`), 1), 0o600))
	if _, _, err := readFile(path); refused < 50 || err == nil || !strings.Contains(err.Error(), "later release") {
		t.Errorf("%d damaged files were refused, and a later format gives %v", refused, err)
	}
}

func TestAnEnginesNotesGoByTheNamesOfItsColumns(t *testing.T) {
	text, err := json.Marshal(NewEngine(records.Engine(0), nil).Fields)
	check(t, err)
	var fields map[string]any
	check(t, json.Unmarshal(text, &fields))
	for name := range fields {
		if !slices.ContainsFunc(newTable(Requests).Columns, func(c spans.Column) bool { return c.Name == name }) {
			t.Errorf("no column is named %s", name)
		}
	}
}

func TestANoteThatFitsNoFieldCostsOnlyItself(t *testing.T) {
	dir := t.TempDir()
	w := NewWriter(dir, 0, Process{})
	w.Add(&spans.Engine{Run: "run", MaxSequences: math.MaxInt64, KVBlocks: 7})
	check(t, w.Close())
	path := List([]string{dir}, nil)[0].Path
	whole, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, bytes.Replace(whole, []byte("9223372036854775807"), []byte("9223372036854776000"), 1), 0o600))
	notes, _ := readTable(t, dir, Steps)
	if got := notes[0].Engines[0].Record(); got.MaxSequences != 0 || got.KVBlocks != 7 {
		t.Errorf("got %+v", got)
	}
}

func TestColumnsAreInTheOrderOfTheTableOfFields(t *testing.T) {
	var names []string
	for _, field := range newEncoder(Requests).writer.Schema().Fields()[:4] {
		names = append(names, field.Name())
	}
	if want := []string{"host", "service", "model", "provider"}; !slices.Equal(names, want) {
		t.Errorf("a query for all columns begins with %v, want %v", names, want)
	}
}
