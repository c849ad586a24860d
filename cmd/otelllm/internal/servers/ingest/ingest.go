// Package ingest takes engines' events live on a Unix socket, and feeds them to
// the SDK through the same player as a replay.
package ingest

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/internal/events/replay"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// acceptPause keeps a lack of file descriptors from becoming a busy loop.
const acceptPause = time.Second

// Config says where events come from, and where they are saved.
type Config struct {
	// Socket, if empty, is where the vLLM plugin looks by default.
	Socket string
	// EventsOut, if set, is the recording to make.
	EventsOut string
	Log       *slog.Logger
}

// Run takes events until ctx is done, and then those that were already sent.
func Run(ctx context.Context, tel *setup.Telemetry, c Config) (err error) {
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
	s := &server{tel: tel, log: c.Log}
	if c.EventsOut != "" {
		if s.recorder, err = openRecorder(c.EventsOut, c.Log); err != nil {
			return err
		}
	}
	c.Log.Info("taking events", "socket", c.Socket)
	s.serve(ctx, listener)
	return s.recorder.close()
}

// A server is what the connections share.
type server struct {
	tel      *setup.Telemetry
	log      *slog.Logger
	recorder *recorder
	// streams is how many engine lines there have been, and so numbers them.
	streams atomic.Int64
	// labels holds the model and engine of each open stream.
	labels sync.Map
}

func (s *server) serve(ctx context.Context, listener *net.UnixListener) {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	var connections sync.WaitGroup
	defer connections.Wait()
	slots := make(chan struct{}, replay.MaxStreams)
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.log.Error("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		select {
		case slots <- struct{}{}:
		default:
			s.log.Warn("connection refused: too many are open", "limit", cap(slots))
			conn.Close()
			continue
		}
		connections.Go(func() {
			defer func() { <-slots }()
			defer conn.Close()
			// Unlike Close, this leaves what the engine has sent to be read.
			defer context.AfterFunc(ctx, func() { _ = conn.CloseRead() })()
			s.take(conn)
		})
	}
}
