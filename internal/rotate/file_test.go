package rotate

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/internal/text/lines"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string, c Config) *File {
	t.Helper()
	f, err := Open(path, c)
	must(t, err)
	return f
}

func write(t *testing.T, w io.Writer, line string) {
	t.Helper()
	_, err := io.WriteString(w, line+"\n")
	must(t, err)
}

func linesOf(t *testing.T, names ...string) (all []string) {
	t.Helper()
	for _, name := range names {
		r, err := lines.Open(name, 1<<20)
		must(t, err)
		for line, err := r.Next(); !errors.Is(err, io.EOF); line, err = r.Next() {
			must(t, err)
			all = append(all, string(line))
		}
		must(t, r.Damage())
		r.Close()
	}
	return all
}

func wantLines(t *testing.T, name string, want ...string) {
	t.Helper()
	if got := linesOf(t, name); !slices.Equal(got, want) {
		t.Errorf("%s holds %q, want %q", filepath.Base(name), got, want)
	}
}

func TestTheNewestLinesAreKeptWithinTheTotal(t *testing.T) {
	for _, total := range []int64{0, 8000} {
		path, c := filepath.Join(t.TempDir(), "out"), Config{Size: 1000, Total: total}
		f, random := open(t, path, c), rand.New(rand.NewPCG(1, 2))
		var written []string
		for i := range 600 {
			if random.IntN(50) == 0 {
				must(t, f.Close(t.Context()))
				f = open(t, path, c)
			}
			written = append(written, fmt.Sprint(i, random.Perm(random.IntN(40))))
			write(t, f, written[i])
			size := int64(0)
			names, _ := filepath.Glob(path + "*")
			for _, name := range names {
				if info, err := os.Stat(name); err == nil {
					size += info.Size()
				}
			}
			if total > 0 && size > total {
				t.Fatalf("the files take %d bytes, past the total of %d", size, total)
			}
		}
		must(t, f.Close(t.Context()))
		names := slices.Collect(Files(path))
		got := linesOf(t, names...)
		if !slices.Equal(got, written[len(written)-len(got):]) || len(got) < 100 || (len(got) == len(written)) != (total == 0) {
			t.Errorf("with a total of %d, %d of %d lines are left, or not the last in order", total, len(got), len(written))
		}
		for _, name := range names[:len(names)-1] {
			if !strings.HasSuffix(name, ".gz") {
				t.Errorf("%s is not compressed", name)
			}
		}
	}
}

func TestAFileOfTheFirstReleaseIsNeverDeleted(t *testing.T) {
	for _, fresh := range []bool{false, true} {
		path := filepath.Join(t.TempDir(), "out")
		must(t, os.WriteFile(path, []byte("old\ncut"), 0o600))
		f := open(t, path, Config{Size: 20, Total: 60, Kind: Kind{fresh: fresh}})
		for range 30 {
			write(t, f, "ten bytes")
		}
		must(t, f.Close(t.Context()))
		aside := siblings(path, ".")
		if len(aside) != 1 {
			t.Fatalf("set aside: %q", aside)
		}
		if fresh {
			wantLines(t, aside[0], "old", "cut")
		} else {
			wantLines(t, aside[0], "old", "cut", "ten bytes")
		}
	}
}

func TestAMovedFileIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	f := open(t, path, Config{})
	write(t, f, "a")
	must(t, os.Rename(path, path+".1"))
	write(t, f, "b")
	must(t, os.Rename(path, path+".2"))
	f.Reopen()
	must(t, f.Close(t.Context()))
	wantLines(t, path+".1", "a")
	wantLines(t, path+".2", "b")
	wantLines(t, path)
}

func TestALinkStaysALink(t *testing.T) {
	link, target := filepath.Join(t.TempDir(), "link"), filepath.Join(t.TempDir(), "out")
	must(t, os.Symlink(target, link))
	f := open(t, link, Config{Size: 3})
	write(t, f, "a")
	write(t, f, "b")
	must(t, f.Close(t.Context()))
	wantLines(t, target, "b")
	if got := linesOf(t, slices.Collect(Files(link))...); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got %q through the link", got)
	}
}

func TestFilesFollowsAWriter(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	f := open(t, path, Config{Size: 3})
	defer f.Close(t.Context())
	write(t, f, "a")
	write(t, f, "b")
	f.compressing.Wait()
	var got []string
	for name := range Files(path) {
		if got = append(got, linesOf(t, name)...); len(got) == 1 {
			write(t, f, "c")
			f.compressing.Wait()
		}
	}
	if !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("got %q", got)
	}
}

func TestFilesKeepTheirOrderThoughTheClockWasSetBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	must(t, os.WriteFile(path+"-2200-01-01T00-00-00.000-size", []byte("a\n"), 0o600))
	f := open(t, path, Config{Size: 3})
	for _, line := range []string{"b", "c", "d"} {
		write(t, f, line)
	}
	must(t, f.Close(t.Context()))
	if got := linesOf(t, slices.Collect(Files(path))...); !slices.Equal(got, []string{"a", "b", "c", "d"}) {
		t.Errorf("got %q", got)
	}
}

func TestDistinct(t *testing.T) {
	const rotated = "-2026-01-01T00-00-00.000-size"
	got := Distinct([]string{"a" + rotated + ".gz", "./a", "a", "a.20260101T000000.000Z", "a.1", "b" + rotated, "b" + rotated + ".gz", "-"})
	if want := []string{"./a", "a.1", "b" + rotated, "-"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRotationDeletesNoFileOfAnothers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	var neighbours []string
	for _, ending := range []string{"size", "size.gz", "restart.gz.tmp", "size.csv", "backup"} {
		neighbours = append(neighbours, path+"-2026-01-01T00-00-00.000-"+ending)
		must(t, os.WriteFile(neighbours[len(neighbours)-1], []byte("mine\n"), 0o600))
	}
	f := open(t, path, Config{Size: 20, Total: 60})
	for range 30 {
		write(t, f, "ten bytes")
	}
	must(t, f.Close(t.Context()))
	for _, name := range neighbours {
		if text, err := os.ReadFile(name); string(text) != "mine\n" {
			t.Errorf("%s holds %q, %v", filepath.Base(name), text, err)
		}
	}
}

func TestOnlyAFileOfTheSameKindIsTaken(t *testing.T) {
	for _, c := range []struct {
		kind  Kind
		text  string
		taken bool
	}{
		{Traces, "", true},
		{Traces, `{"resourceSp`, true},
		{Traces, `{"resourceMetrics":[]}` + "\n", false},
		{Traces, `{"type":"engine"}` + "\n", false},
		{Recording, `{"type":"engine"}` + "\n", true},
		{Recording, `{"model": "m", "type": "engine","stream_id":1}` + "\n", true},
		{Recording, `{"type":"frame","stream_id":1}` + "\n", false},
		{Recording, `{"video":{"type":"engine","model":"m","stream_id":1}}` + "\n", false},
		{Recording, `Look for "stream_id": in the log.` + "\n", false},
		{Recording, `{"type":"FeatureCollection"}`, false},
		{Recording, "\nnotes", false},
	} {
		path := filepath.Join(t.TempDir(), "out")
		must(t, os.WriteFile(path, []byte(c.text), 0o600))
		f, err := Open(path, Config{Kind: c.kind})
		if err == nil {
			must(t, f.Close(t.Context()))
		} else if text, _ := os.ReadFile(path); string(text) != c.text || !errors.Is(err, ErrNotOurs) {
			t.Errorf("%q has become %q, with the error %v", c.text, text, err)
		}
		if (err == nil) != c.taken {
			t.Errorf("%q as a %s: got %v", c.text, c.kind.name, err)
		}
	}
}

func TestACompressionThatWasCutShortIsNotReadAndLeavesNothing(t *testing.T) {
	for _, total := range []int64{0, 60} {
		path := filepath.Join(t.TempDir(), "out")
		rotated := path + "-2000-01-01T00-00-00.000-size"
		must(t, os.WriteFile(rotated, []byte("a"+signature), 0o600))
		must(t, os.WriteFile(rotated+".gz.tmp", []byte("\x1f\x8b"), 0o600))
		if got := linesOf(t, slices.Collect(Files(path))...); !slices.Equal(got, []string{"a"}) {
			t.Errorf("after the crash, got %q", got)
		}
		f := open(t, path, Config{Size: 30, Total: total})
		for range 4 {
			write(t, f, "twenty bytes or more")
		}
		must(t, f.Close(t.Context()))
		left, _ := filepath.Glob(rotated + "*")
		if want := map[int64][]string{0: {rotated + ".gz"}}[total]; !slices.Equal(left, want) {
			t.Errorf("with a total of %d, got %q, want %q", total, left, want)
		}
	}
}

func TestAnothersFileTakesNoRoomFromOurs(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	f := open(t, path, Config{Size: 20, Total: 1000})
	write(t, f, "the first of ours")
	write(t, f, "the second of ours")
	neighbour := path + "-2100-01-01T00-00-00.000-size"
	must(t, os.WriteFile(neighbour, []byte(strings.Repeat("mine\n", 1000)), 0o600))
	write(t, f, "the third of ours")
	must(t, f.Close(t.Context()))
	must(t, os.Remove(neighbour))
	if got := linesOf(t, slices.Collect(Files(path))...); len(got) != 3 {
		t.Errorf("%q are left of three lines", got)
	}
}
