package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/test/bufconn"
)

// serve runs the rig's proxy as the command does. Its stop returns what Serve did.
func (r *rig) serve(change func(*Config)) (addr string, stop func() error) {
	config := r.config()
	change(&config)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, cancel := context.WithCancel(r.t.Context())
	served := make(chan error, 1)
	go func() { served <- New(config, r.tel).Serve(ctx, listener) }()
	return listener.Addr().String(), func() error {
		cancel()
		return <-served
	}
}

// send writes to a new connection, which is closed when the test ends.
func send(t *testing.T, addr, text string) *bufio.Reader {
	conn := must(net.Dial("tcp", addr))
	t.Cleanup(func() { conn.Close() })
	_, _ = io.WriteString(conn, text) // a refusal may come before the end
	return bufio.NewReader(conn)
}

// readUntil returns all that r gives, up to the line that has want.
func readUntil(r *bufio.Reader, want string) (text string) {
	for !strings.Contains(text, want) {
		line, err := r.ReadString('\n')
		if text += line; err != nil {
			break
		}
	}
	return text
}

const rawQuestion = "POST " + chatPath + " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 27\r\n\r\n" + question

// pausing returns an upstream that sends a chunk, and the rest once resume is closed.
func pausing(resume <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, token)
		w.(http.Flusher).Flush()
		select {
		case <-resume:
			fmt.Fprint(w, "data: [DONE]\n\n")
		case <-r.Context().Done():
		}
	}
}

func TestTheDrainLastsWhileARequestIsOpen(t *testing.T) {
	resume := make(chan struct{})
	rig := newRig(t, pausing(resume))
	addr, stop := rig.serve(func(*Config) {})
	reply := send(t, addr, rawQuestion)
	readUntil(reply, "data:")
	go func() {
		defer close(resume)
		for conn, err := net.Dial("tcp", addr); err == nil; conn, err = net.Dial("tcp", addr) {
			conn.Close() // the drain has not begun
			time.Sleep(time.Millisecond)
		}
	}()
	if err := stop(); err != nil {
		t.Error(err)
	}
	rig.wantSums(map[string]float64{"otelllm_requests_total outcome=stop": 1})
	if got := readUntil(reply, "[DONE]"); !strings.Contains(got, "[DONE]") {
		t.Errorf("got %q after the stop, want the rest", got)
	}
}

func TestTheDrainEndsAtItsTimeout(t *testing.T) {
	rig := newRig(t, pausing(nil))
	addr, stop := rig.serve(func(c *Config) { c.DrainTimeout = time.Millisecond })
	readUntil(send(t, addr, rawQuestion), "data:")
	if err := stop(); err != nil || !strings.Contains(rig.log.String(), "--drain-timeout") {
		t.Errorf("got %v and the log %q, want the flag named", err, &rig.log)
	}
	rig.wantSums(map[string]float64{"vllm:num_requests_running": 1})
}

func TestRequestsAndConnectionsPastTheLimitAreRefused(t *testing.T) {
	rig := newRig(t, pausing(nil))
	addr, _ := rig.serve(func(c *Config) { c.MaxRequests = 1 })
	readUntil(send(t, addr, rawQuestion), "data:")
	// To its end, by which its connection no longer counts.
	if got := string(must(io.ReadAll(send(t, addr, rawQuestion)))); !strings.Contains(got, " 503 ") || !strings.Contains(got, "--max-requests") {
		t.Errorf("a second request got %q, want a 503 that names the flag", got)
	}
	send(t, addr, "")
	if got := readUntil(send(t, addr, ""), "too many connections"); !strings.Contains(got, " 503 ") {
		t.Errorf("a third connection got %q, want a 503", got)
	}
	rig.wantSums(map[string]float64{
		"otelllm_sdk_dropped_total reason=proxy_request_limit": 1, "otelllm_sdk_dropped_total reason=proxy_connection_limit": 1,
	})
}

func TestHeavyHeadersShareABound(t *testing.T) {
	rig := newRig(t, pausing(nil))
	addr, _ := rig.serve(func(*Config) {})
	withLines := func(n int) string {
		return strings.Replace(rawQuestion, "Host", strings.Repeat("A:b\r\n", n)+"Host", 1)
	}
	const most = heavyHeaders / lineWeight
	for _, c := range []struct {
		name   string
		lines  int
		passes bool
	}{{"a heavy one", most * 2 / 3, true}, {"a second beside it", most * 2 / 3, false}, {"an ordinary one", 30, true}} {
		if got := readUntil(send(t, addr, withLines(c.lines)), "data:"); strings.Contains(got, "data:") != c.passes {
			t.Errorf("%s: got %q, and want it to pass: %v", c.name, got, c.passes)
		}
	}
}

func TestAReplyThatNobodyReadsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		defer theirs.Close()
		began := time.Now()
		if _, err := io.WriteString(&limitedConn{Conn: ours}, token); err == nil || time.Since(began) != unreadTimeout {
			t.Errorf("got %v after %v, want an error after %v", err, time.Since(began), unreadTimeout)
		}
	})
}

// inMemory serves handler without a socket, so that a test's clock can be fake.
func inMemory(t *testing.T, handler http.Handler) *bufconn.Listener {
	listener := bufconn.Listen(1 << 10)
	p := &Proxy{config: Config{MaxRequests: 1, DrainTimeout: time.Hour}, traced: handler, inFlight: semaphore.NewWeighted(1)}
	go func() { _ = p.Serve(t.Context(), listener) }()
	return listener
}

func TestOnlyABodyWithoutProgressIsGivenUp(t *testing.T) {
	const body = 20 << 10
	for _, c := range []struct {
		name, want      string
		sent            int
		pause, upstream time.Duration
	}{
		{"stalled", "408 Request Timeout", body / 2, 0, 0},
		{"stalled before its first byte", "408 Request Timeout", 0, 0, 0},
		{"a slow upload", "200 OK", body, stallTimeout - time.Second, 0},
		{"an upstream that is slow to read and to answer", "200 OK", body, 0, time.Hour},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				forwarder := forward(must(ParseUpstream("upstream.invalid")), log.Default())
				forwarder.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
					time.Sleep(c.upstream)
					if _, err := io.Copy(io.Discard, r.Body); err != nil {
						return nil, err
					}
					time.Sleep(c.upstream)
					if r.Context().Err() != nil {
						t.Error("the request was cancelled")
					}
					return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
				})
				conn := must(inMemory(t, forwarder).Dial())
				defer conn.Close()
				fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n", body)
				for range c.sent >> 10 {
					time.Sleep(c.pause)
					must(conn.Write(make([]byte, 1<<10)))
				}
				sent := time.Now()
				reply := must(http.ReadResponse(bufio.NewReader(conn), nil)) //nolint:bodyclose // closed below
				defer reply.Body.Close()
				if reply.Status != c.want {
					t.Errorf("got %s, want %s", reply.Status, c.want)
				}
				if waited := time.Since(sent); c.sent < body && waited != stallTimeout {
					t.Errorf("the refusal came after %v, want %v", waited, stallTimeout)
				}
				time.Sleep(time.Second) // net/http lingers after a refusal
			})
		})
	}
}

func TestAConnectionWithoutABodyToSendMayBeSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := must(inMemory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if r.URL.Path == "/upgrade" {
				upgraded, buffered, _ := http.NewResponseController(w).Hijack()
				defer upgraded.Close()
				_, _ = io.CopyN(upgraded, buffered, 3)
				return
			}
			time.Sleep(time.Hour)
			fmt.Fprintln(w, "error:", r.Context().Err())
		})).Dial())
		defer conn.Close()
		replies := bufio.NewReader(conn)
		for _, request := range []string{rawQuestion, "GET / HTTP/1.1\r\nHost: a\r\n\r\n", rawQuestion} {
			must(io.WriteString(conn, request))
			if got := readUntil(replies, "error:"); !strings.Contains(got, "error: <nil>") {
				t.Errorf("%q got %q", request, got)
			}
			time.Sleep(idleTimeout - time.Second)
		}
		must(io.WriteString(conn, "GET /upgrade HTTP/1.1\r\nHost: a\r\n\r\n"))
		time.Sleep(time.Hour)
		must(io.WriteString(conn, "hi\n"))
		if got := readUntil(replies, "hi"); got != "hi\n" {
			t.Errorf("an upgraded connection gave %q after a pause", got)
		}
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
