//go:build !unix || solaris || aix

package rotate

import "os"

func lock(*os.File, bool) bool { return true }
