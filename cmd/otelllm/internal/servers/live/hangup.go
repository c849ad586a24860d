package live

import (
	"os"
	"os/signal"
	"syscall"
)

// OnHangup calls reopen at each SIGHUP, until stop is called.
func OnHangup(reopen func()) (stop func()) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			reopen()
		}
	}()
	return func() {
		signal.Stop(hangups)
		close(hangups)
	}
}
