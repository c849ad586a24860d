//go:build unix && !solaris && !aix

package historyfile

import (
	"os"
	"syscall"
)

// hold takes a lock that lasts until the file is closed, or its process dies.
func hold(file *os.File) {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_EX) // Where there are no locks, isHeld says yes.
}

func isHeld(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

func inode(path string) uint64 {
	var stat syscall.Stat_t
	_ = syscall.Stat(path, &stat) // A file that is not there has none.
	return uint64(stat.Ino)       //nolint:unconvert // Its type differs between systems.
}
