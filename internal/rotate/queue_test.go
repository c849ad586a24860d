package rotate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A counter writes 1, 2, 3 and so on, and resumes by saying where it is.
type counter struct {
	sync.Mutex
	*Queue
	n int
}

func newCounter(f *File, capacity int, dropped func(int)) *counter {
	c := new(counter)
	c.Queue = NewQueue(f, capacity, Hooks{Pause: c, Dropped: dropped, Resume: func(b Break) []byte {
		return fmt.Appendf(nil, "at %d new %v lost %d\n", c.n, b.NewFile, b.Lost)
	}})
	return c
}

func (c *counter) count(times int) {
	for range times {
		c.Lock()
		c.n++
		fmt.Fprintln(c, c.n)
		c.Unlock()
	}
}

func TestEachFileBeginsWithTheStateAtThatPlace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	c := newCounter(open(t, path, Config{Size: 500}), 1<<20, nil)
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for range 50 {
				c.count(20)
				_, _ = os.Stat(path) // lets the queue's goroutine run
			}
		})
	}
	writers.Wait()
	must(t, c.Close(t.Context()))
	n, names := 0, slices.Collect(Files(path))
	for i, name := range names {
		for j, line := range linesOf(t, name) {
			want := fmt.Sprintf("at %d new true lost 0", n)
			if i == 0 || j > 0 {
				n++
				want = strconv.Itoa(n)
			}
			if line != want {
				t.Fatalf("line %d of file %d is %q, want %q", j, i, line, want)
			}
		}
	}
	if n != 4000 {
		t.Errorf("got %d lines in %d files", n, len(names))
	}
}

func TestMovedAndTruncatedFilesBeginAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "out")
		c := newCounter(open(t, path, Config{Size: 1000}), 100, nil)
		c.count(1)
		synctest.Wait()
		must(t, os.Rename(path, path+".1"))
		c.Reopen()
		synctest.Wait()
		c.count(1)
		synctest.Wait()
		wantLines(t, path+".1", "1")
		wantLines(t, path, "at 1 new true lost 0", "2")

		must(t, os.Truncate(path, 0))
		c.count(1)
		time.Sleep(2 * retryPause)
		c.count(1)
		if err := c.Close(t.Context()); err == nil {
			t.Error("the loss is not reported")
		}
		wantLines(t, path, "at 3 new true lost 1", "4")
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAHoleIsCountedAndAnnounced(t *testing.T) {
	for name, test := range map[string]struct {
		trouble func(over <-chan struct{}) error
		want    string
		dropped int
	}{
		"blocked": {
			trouble: func(over <-chan struct{}) error { <-over; return nil },
			want:    "1\n2\n3\nat 9 new false lost 6\n10\n", dropped: 6,
		},
		"failing": {
			trouble: func(over <-chan struct{}) error {
				select {
				case <-over:
					return nil
				default:
					return errors.New("the disk is full")
				}
			},
			want: "at 9 new false lost 9\n10\n", dropped: 9,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var out bytes.Buffer
				over, drops := make(chan struct{}), make(chan int, 100)
				c := newCounter(Stream(writerFunc(func(p []byte) (int, error) {
					if err := test.trouble(over); err != nil {
						return 0, err
					}
					return out.Write(p)
				})), 4, func(n int) { drops <- n })
				for range 9 {
					c.count(1)
					time.Sleep(retryPause / 3)
				}
				close(over)
				time.Sleep(2 * retryPause)
				c.count(1)
				err := c.Close(t.Context())
				close(drops)
				dropped := 0
				for n := range drops {
					dropped += n
				}
				if out.String() != test.want || dropped != test.dropped || err == nil {
					t.Errorf("got %q, %d dropped and the error %v; want %q and %d", &out, dropped, err, test.want, test.dropped)
				}
			})
		})
	}
}

func TestCloseGivesUpOnABlockedOutput(t *testing.T) {
	r, w := io.Pipe()
	defer r.Close()
	c := newCounter(Stream(w), 100, nil)
	c.count(5)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := c.Close(ctx); fmt.Sprint(err) != "5 lines were not written" {
		t.Errorf("got %v", err)
	}
}

func TestAWriterWaitsForASlowOutputButNotForABlockedOne(t *testing.T) {
	for write, lossless := range map[time.Duration]bool{blockedAfter / 2: true, time.Hour: false} {
		synctest.Test(t, func(t *testing.T) {
			c := newCounter(Stream(writerFunc(func(p []byte) (int, error) { time.Sleep(write); return len(p), nil })), 20, nil)
			began := time.Now()
			for range 50 {
				synctest.Wait()
				c.WaitForRoom()
				c.count(1)
			}
			took := time.Since(began)
			if err := c.Close(t.Context()); (err == nil) != lossless || took > time.Minute {
				t.Errorf("with writes of %v, the writer took %v, and Close said %v", write, took, err)
			}
		})
	}
}
