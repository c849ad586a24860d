package proxy

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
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

// unreadTimeout is how long a client may leave its reply unread. Meanwhile it holds
// one of the places for requests.
const unreadTimeout = 5 * time.Minute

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
	weight     atomic.Int64
	pastHeader atomic.Bool
}

func (c *limitedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.pastHeader.Load() {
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

func (c *limitedConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(unreadTimeout)) // if it is closed, the write fails
	return c.Conn.Write(p)
}

// setWeight returns what all the connections then have beyond ordinaryHeader.
func (c *limitedConn) setWeight(weight int64) int64 {
	return c.listener.heavyWeight.Add(max(weight, ordinaryHeader) - max(c.weight.Swap(weight), ordinaryHeader))
}

// trackHeaders is the server's ConnState. A connection turns active once a header
// has been read, and idle when that request is over.
func trackHeaders(conn net.Conn, state http.ConnState) {
	c := conn.(*limitedConn)
	c.pastHeader.Store(state != http.StateNew && state != http.StateIdle)
	if state == http.StateIdle {
		c.setWeight(0)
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
