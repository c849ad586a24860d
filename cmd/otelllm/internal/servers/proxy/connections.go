package proxy

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// A header is in memory before any handler could refuse it, so headers are
// weighed as they are read.
const (
	// lineWeight is what a line costs in the maps of a request and of its copy.
	lineWeight = 200
	// ordinaryHeader is the weight that each connection may have. Heavier headers
	// share heavyHeaders among them.
	ordinaryHeader = 12 << 10
	heavyHeaders   = 16 << 20
)

// A client that is silent holds one of the places for requests.
const (
	// stallTimeout is how long it may send nothing of a body that it has begun. The time
	// that the upstream takes to read the body does not count.
	stallTimeout = 30 * time.Second
	// unreadTimeout is how long it may leave its reply unread.
	unreadTimeout = 5 * time.Minute
)

const overloaded = "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 1\r\n\r\n" +
	"otelllm proxy: too many connections, or too many with large headers\n"

// A limitedListener bounds what connections hold outside their handlers.
type limitedListener struct {
	net.Listener
	open        chan struct{}
	heavyWeight atomic.Int64
	tel         *setup.Telemetry
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		select {
		case l.open <- struct{}{}:
			return &limitedConn{Conn: conn, listener: l, leave: sync.OnceFunc(func() { <-l.open })}, nil
		default:
			l.refuse(conn)
			conn.Close()
		}
	}
}

func (l *limitedListener) refuse(conn net.Conn) {
	l.tel.Dropped("proxy_connection_limit", 1)
	// The reason is a courtesy, and must not hold anything up.
	_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(conn, overloaded)
}

type limitedConn struct {
	net.Conn
	listener *limitedListener
	leave    func()
	// weight is that of the current request's header.
	weight atomic.Int64
	phase  atomic.Int32
}

// The phases of a connection's current request.
const (
	inHeader = iota
	inBody
	pastBody
	stalled
)

func (c *limitedConn) Read(p []byte) (int, error) {
	if c.phase.Load() == inBody {
		_ = c.Conn.SetReadDeadline(time.Now().Add(stallTimeout)) // if it is closed, the read fails
	}
	n, err := c.Conn.Read(p)
	if os.IsTimeout(err) {
		c.phase.CompareAndSwap(inBody, stalled)
	}
	if c.phase.Load() != inHeader {
		return n, err
	}
	header, _, _ := bytes.Cut(p[:n], []byte("\r\n\r\n"))
	weight := c.weight.Load() + int64(len(header)+lineWeight*bytes.Count(header, []byte("\n")))
	if shared := c.setWeight(weight); weight > ordinaryHeader && shared > heavyHeaders {
		c.listener.refuse(c.Conn)
		c.Close()
		return 0, io.EOF
	}
	return n, err
}

// SetReadDeadline ends the body. That is when net/http lifts the deadline, to wait for as
// long as the reply takes in case the client leaves.
func (c *limitedConn) SetReadDeadline(t time.Time) error {
	c.phase.CompareAndSwap(inBody, pastBody)
	return c.Conn.SetReadDeadline(t)
}

type connKey struct{}

// hasStalled reports whether r's body was given up on. That cancels r before the
// read returns, so the read's error would come too late to tell.
func hasStalled(r *http.Request) bool {
	c, ok := r.Context().Value(connKey{}).(*limitedConn)
	return ok && c.phase.Load() == stalled
}

func (c *limitedConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(unreadTimeout)) // if it is closed, the write fails
	return c.Conn.Write(p)
}

// setWeight returns what all the connections then have beyond ordinaryHeader.
func (c *limitedConn) setWeight(weight int64) int64 {
	return c.listener.heavyWeight.Add(max(weight, ordinaryHeader) - max(c.weight.Swap(weight), ordinaryHeader))
}

// trackPhase is the server's ConnState. A connection turns active once a header
// has been read, and idle when that request is over.
func trackPhase(conn net.Conn, state http.ConnState) {
	switch c := conn.(*limitedConn); state {
	case http.StateActive:
		c.phase.Store(inBody)
	case http.StateIdle:
		c.phase.Store(inHeader)
		c.setWeight(0)
	case http.StateHijacked:
		c.phase.Store(pastBody)
	}
}

func (c *limitedConn) Close() error {
	c.setWeight(0)
	c.leave()
	return c.Conn.Close()
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c *limitedConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}
