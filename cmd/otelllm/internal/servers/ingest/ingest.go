// Package ingest takes engines' events live on a Unix socket, and feeds them to
// the SDK through the same code as a replay.
package ingest

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/live"
	"github.com/otelllm/otelllm-go/internal/events/replay"
	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

const (
	// acceptPause keeps a lack of file descriptors from becoming a busy loop.
	acceptPause = time.Second
	// lastCall is how long a stop looks for a connection that was made just before it.
	lastCall = 50 * time.Millisecond
	// leaveWithin is how long an engine that serves on is given to end its connection.
	leaveWithin = 500 * time.Millisecond
	// connectWithin is how long an engine that we started may take to connect without a warning.
	connectWithin = time.Minute
)

// Config says where events come from, and where they are saved.
type Config struct {
	live.Config
	// Socket, if empty, is where the Python package looks by default.
	Socket string
	// EventsOut, if set, is the recording to make.
	EventsOut string
	// Drain is how long a stop waits for the engines to disconnect.
	Drain time.Duration
	// DrainUntilIdle ends that wait once no request is open.
	DrainUntilIdle bool
	// Hurry, if not nil, is closed to end that wait at once.
	Hurry <-chan struct{}
	// Ready, if not nil, starts the engine once that can connect. Its error ends the run.
	Ready func() error
}

// Run takes events until ctx is done, and then those of the drain.
func Run(ctx context.Context, c Config) error { return live.Run(ctx, c.Config, c.take) }

func (c Config) take(ctx context.Context, tel *setup.Telemetry) (err error) {
	if c.Socket == "" {
		if c.Socket, err = defaultSocket(); err != nil {
			return err
		}
	}
	listener, err := listen(c.Socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	s := newServer(tel, c.Log)
	file, err := c.OpenOutput("--events-out", c.EventsOut, rotate.Recording)
	if err != nil {
		return err
	}
	if file != nil {
		s.record(file)
		defer live.OnHangup(s.recorder.nudge)()
		defer func() {
			if err := s.recorder.close(); err != nil {
				c.Log.Warn("the recording is incomplete", "error", err)
			}
		}()
	}
	c.Log.Info("taking events", "socket", c.Socket)
	if c.Ready != nil {
		if err := c.Ready(); err != nil {
			return err
		}
		defer s.warnIfUnused("no engine connected, so nothing was recorded")
		defer time.AfterFunc(connectWithin, func() { s.warnIfUnused("no engine has connected yet, which is normal only while it loads") }).Stop()
	}
	s.serve(ctx, listener, c)
	return nil
}

func (s *server) warnIfUnused(message string) {
	s.locked(func() {
		if s.streams == 0 && !s.tel.Disabled() {
			s.log.Warn(message, "check", "that the Python package otelllm is installed in the engine's own environment, and not left out by VLLM_PLUGINS")
		}
	})
}

// awaitDrain returns when the engines have had their time, or when ctx is done.
func (s *server) awaitDrain(ctx context.Context, c Config) {
	ctx, cancel := context.WithTimeout(ctx, c.Drain)
	defer cancel()
	tell := sync.OnceFunc(func() { s.log.Info("draining; a second signal abandons the open requests", "at_most", c.Drain) })
	// The first pause is for lines that are still held.
	for pause := replay.Wait + tickInterval; ; pause = tickInterval {
		select {
		case <-ctx.Done():
			return
		case <-c.Hurry:
			return
		case <-time.After(pause):
		}
		if c.DrainUntilIdle && s.tel.Idle() {
			return
		}
		if c.Hurry != nil {
			tell()
		}
	}
}

// A server is what the connections share.
type server struct {
	tel *setup.Telemetry
	log *slog.Logger
	// panics limits the logging of our own faults.
	panics rate.Sometimes
	// fingerprintKey is never stored, so that no file lets a reader test a guess at a prompt.
	fingerprintKey string
	// cutting is true once the drain is over, if the engines outlive this process.
	cutting atomic.Bool

	// mu makes the order of the recording the order in which lines were taken.
	mu       sync.Mutex
	session  *replay.Session
	recorder *recorder
	// streams is how many engine lines there have been, and so numbers them.
	streams     int64
	connections []*connection
}

func newServer(tel *setup.Telemetry, log *slog.Logger) *server {
	return &server{tel: tel, log: log, session: replay.NewSession(tel), panics: rate.Sometimes{Interval: time.Minute}, fingerprintKey: rand.Text()}
}

// locked calls f with the lock held. A fault of ours costs only that call, since
// under otelllm run this process must outlive the engine.
func (s *server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if fault := recover(); fault != nil {
			s.tel.Dropped(replay.DropBad, 1)
			s.panics.Do(func() { s.log.Error("a fault in ingest cost a line", "fault", fault, "stack", string(debug.Stack())) })
		}
	}()
	f()
}

func (s *server) serve(ctx context.Context, listener *net.UnixListener, c Config) {
	drained, endDrain := context.WithCancel(context.WithoutCancel(ctx))
	defer endDrain()
	defer context.AfterFunc(ctx, func() {
		_ = listener.SetDeadline(time.Now())
		s.awaitDrain(drained, c)
		s.cutting.Store(c.Ready == nil)
		endDrain()
	})()
	var connections sync.WaitGroup
	defer connections.Wait()
	defer listener.Close() // so that the next ingest can listen while this one drains
	for stopping := false; ; {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			if stopping {
				return
			}
			stopping = true
			_ = listener.SetDeadline(time.Now().Add(lastCall))
			continue
		}
		if err != nil {
			s.log.Error("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		accepted := s.connect(conn) // here, so that a later connection's sync waits for it
		if accepted == nil {
			s.log.Warn("connection refused: too many are open", "limit", replay.MaxStreams)
			conn.Close()
			continue
		}
		connections.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(drained, func() { s.dismiss(conn) })()
			accepted.run()
		})
	}
}

// dismiss ends a connection. An engine that serves on is told first, so that it can leave
// between two of its writes and keep the rest for the next ingest.
func (s *server) dismiss(conn *net.UnixConn) {
	if s.cutting.Load() {
		_ = conn.CloseWrite()
		time.Sleep(leaveWithin)
	}
	_ = conn.CloseRead() // Unlike Close, this leaves what the engine has sent to be read.
}
