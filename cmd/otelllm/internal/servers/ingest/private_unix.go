//go:build unix

package ingest

import "syscall"

// makePrivate keeps the files that are made before restore from other users.
func makePrivate() (restore func()) {
	before := syscall.Umask(0o077)
	return func() { syscall.Umask(before) }
}
