package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// startProxyBefore runs the proxy before a stand-in for a server.
func startProxyBefore(t *testing.T, post http.HandlerFunc) *proxyRun {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /", post)
	upstream := httptest.NewServer(mux)
	t.Cleanup(upstream.Close)
	return startProxy(t, upstream.Listener.Addr().String())
}

// wantPeakMemory reads Linux's record of the process. Its rusage would include the
// memory of the test, from before the exec.
func (p *proxyRun) wantPeakMemory(megabytes int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		p.t.Fatal(err)
	}
	kibibytes, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	peak := kibibytes << 10 / 1e6
	if p.t.Logf("the proxy peaked at %d MB", peak); peak > megabytes {
		p.t.Errorf("want at most %d MB", megabytes)
	}
}

func largePrompt() string { return `{"model":"m","prompt":"` + strings.Repeat(`a\n`, 5<<20) + `"}` }

func echoSize(w http.ResponseWriter, r *http.Request) {
	n, _ := io.Copy(io.Discard, r.Body)
	fmt.Fprintf(w, `{"size":%d}`, n)
}

func TestProxyForwardsLargeBodiesInBoundedMemory(t *testing.T) {
	const requests = 40
	var arrived, clients sync.WaitGroup
	arrived.Add(requests)
	p := startProxyBefore(t, func(w http.ResponseWriter, r *http.Request) {
		arrived.Done()
		arrived.Wait() // it reads none before it has all
		echoSize(w, r)
	})
	body := largePrompt()
	for range requests {
		clients.Go(func() {
			if got, want := p.readAll("/v1/completions", body, "", ""), fmt.Sprintf(`{"size":%d}`, len(body)); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
	clients.Wait()
	p.await("otelllm_requests_total", "stop", requests)
	if got := sumSeries(t, p.metricsAddr, "otelllm_sdk_dropped_total", "request_body_memory_limit"); got == 0 {
		t.Error("no body was counted as uninspected")
	}
	p.wantPeakMemory(400)
}

func TestProxyServesOthersBesideStalledBodies(t *testing.T) {
	p, body := startProxyBefore(t, echoSize), largePrompt()
	for range 20 {
		conn, err := net.Dial("tcp", p.addr)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprintf(conn, "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body), body[:14<<20])
	}
	p.readAll("/v1/completions", `{"prompt":"`+strings.Repeat("a", 500<<10)+`","model":"last"}`, "", "")
	p.await("otelllm_requests_total", "last", 1)
	p.wantPeakMemory(400)
}

func TestProxyDrainsAndFlushesOnSIGTERM(t *testing.T) {
	resume := make(chan struct{})
	p := startProxyBefore(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, "data: {\"choices\":[{\"text\":\"a\"}]}\n\n")
		w.(http.Flusher).Flush()
		if r.Header.Get("X-Request-Id") == "open" {
			select {
			case <-resume:
			case <-r.Context().Done():
			}
		}
		fmt.Fprint(w, "data: [DONE]\n\n")
	})
	p.readAll("/v1/completions", "{}", "ended", "")
	stream := p.openStream("/v1/completions", "{}", "open", "")
	defer stream.Close()

	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "it says that it drains, and has flushed", func() error {
		_, err := harness.Get("http://" + p.metricsAddr + "/healthz")
		if traces, _ := os.ReadFile(p.traces); !strings.Contains(fmt.Sprint(err), "503") || !strings.Contains(string(traces), `"ended"`) {
			return fmt.Errorf("/healthz gives %s, and there are %d bytes of spans", fmt.Sprint(err), len(traces))
		}
		return nil
	})
	close(resume)
	if rest, err := io.ReadAll(stream); !strings.Contains(string(rest), "[DONE]") {
		t.Errorf("got %q, %v; want the whole stream", rest, err)
	}
	harness.Eventually(t, "it has exited", func() error {
		if p.cmd.Process.Signal(syscall.Signal(0)) == nil {
			return os.ErrExist
		}
		return nil
	})
	p.requests = 2
	p.stopAndExplain()
}

func (p *proxyRun) post(path, body, id, tenant string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodPost, "http://"+p.addr+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Request-Id": {id}, "X-Tenant": {tenant}}
	return http.DefaultClient.Do(request)
}

func (p *proxyRun) openStream(path, body, id, tenant string) io.ReadCloser {
	reply, err := p.post(path, body, id, tenant)
	if err != nil || reply.StatusCode != http.StatusOK {
		p.t.Fatalf("%s: got %v, %v", path, reply, err)
	}
	return reply.Body
}

func (p *proxyRun) readAll(path, body, id, tenant string) string {
	stream := p.openStream(path, body, id, tenant)
	defer stream.Close()
	text, err := io.ReadAll(stream)
	if err != nil {
		p.t.Fatal(err)
	}
	return string(text)
}
