package rotate

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// A limit on the size of files makes a write fail halfway, as a full disk does.
func TestAFailedWriteLeavesNoPartOfItsLines(t *testing.T) {
	const room = 1 << 30 // more than the test's own files take
	var before syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: room, Max: before.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) }()

	path := filepath.Join(t.TempDir(), "out")
	f := open(t, path, Config{})
	defer f.Close(t.Context())
	must(t, os.Truncate(path, room-8)) // which takes no space
	write(t, f, "0")
	if _, err := f.Write([]byte("a\ntoo long\n")); err == nil {
		t.Error("the write did not fail")
	}
	write(t, f, "b")
	if size, _ := f.stat(); size != room-3 {
		t.Errorf("the file has grown by %d bytes, want the 2 of the last line", size-(room-5))
	}
}

func TestAFileThatRotatesHasOneWriterAndOneReader(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	f := open(t, path, Config{Size: 3})
	write(t, f, "a")
	write(t, f, "b")
	if _, err := Open(path, Config{}); err == nil || CheckIdle(path) == nil {
		t.Error("the file was not found to be in use")
	}
	must(t, f.Close(t.Context()))
	must(t, CheckIdle(path))
	for name := range Files(path) {
		if info, err := os.Stat(name); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s: got %v, %v; want it to be its owner's alone", name, info, err)
		}
	}
}

func TestASharedFileIsRotatedOnlyByItsLastWriter(t *testing.T) {
	path, c := filepath.Join(t.TempDir(), "out"), Config{Size: 3, Shared: true}
	first, second := open(t, path, c), open(t, path, c)
	write(t, first, "a")
	write(t, second, "b")
	wantLines(t, path, "a", "b")
	must(t, second.Close(t.Context()))
	write(t, first, "c")
	must(t, first.Close(t.Context()))
	wantLines(t, path, "c")
}
