//go:build unix

package launch

import "syscall"

func init() { relayed = append(relayed, syscall.SIGUSR1, syscall.SIGUSR2) }
