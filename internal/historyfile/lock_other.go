//go:build !unix || solaris || aix

package historyfile

import "os"

// Here no process is known to be running, or to have died.

func hold(*os.File)       {}
func isHeld(string) bool  { return false }
func inode(string) uint64 { return 0 }
