//go:build unix && !solaris && !aix

package rotate

import (
	"errors"
	"os"
	"syscall"
)

// lock takes an advisory lock until the file is closed, and reports false if another
// has one. A file system without locks is taken to have no other writer.
func lock(file *os.File, exclusive bool) bool {
	how := syscall.LOCK_SH
	if exclusive {
		how = syscall.LOCK_EX
	}
	return !errors.Is(syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}
