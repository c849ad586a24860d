package outfile

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"sync"
)

// scratches holds the files that must not outlive the process.
var scratches = struct {
	sync.Mutex
	files map[*os.File]struct{}
}{files: map[*os.File]struct{}{}}

// Temp creates a private temporary file, which remove or [Abandon] removes.
func Temp() (file *os.File, remove func(), err error) { return scratch(os.TempDir()) }

func scratch(dir string) (file *os.File, remove func(), err error) {
	scratches.Lock()
	defer scratches.Unlock()
	file, err = os.OpenFile(filepath.Join(dir, ".otelllm-"+rand.Text()), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, nil, err
	}
	scratches.files[file] = struct{}{}
	return file, func() {
		scratches.Lock()
		defer scratches.Unlock()
		erase(file)
	}, nil
}

// erase ignores errors, since a file that was committed is closed and gone.
func erase(file *os.File) {
	_ = file.Close()
	_ = os.Remove(file.Name())
	delete(scratches.files, file)
}

// Abandon removes every temporary file and every output that is not committed. It
// is for a process that is about to exit: later calls of this package never return.
func Abandon() {
	scratches.Lock()
	for file := range scratches.files {
		erase(file)
	}
}
