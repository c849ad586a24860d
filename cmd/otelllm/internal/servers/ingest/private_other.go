//go:build !unix

package ingest

// makePrivate does nothing where a file takes its permissions from its folder.
func makePrivate() (restore func()) { return func() {} }
