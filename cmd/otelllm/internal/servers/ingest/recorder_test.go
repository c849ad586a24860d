package ingest

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/internal/events/replay"
	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
)

const (
	stops  = "otelllm_requests_total{outcome=stop}"
	tokens = "vllm:generation_tokens_total"
	// A step takes this long in a busyServer, and a request this many steps.
	stepTime = 250 * time.Millisecond
	lifetime = 4
)

// A busyServer is three processes with short steps. At each step a request
// arrives, and the frontend ends an earlier one at a stop string.
type busyServer struct {
	scheduler, frontend, worker net.Conn
	steps                       int
}

func (f *fixture) busyServer() *busyServer {
	connect := func(role string) net.Conn {
		return f.connect(`{"type":"engine","format":2,"model":"m","group":"g","t":100,"role":"` + role + `"}`)
	}
	return &busyServer{scheduler: connect("scheduler"), frontend: connect("frontend"), worker: connect("worker")}
}

func (b *busyServer) run(steps int) {
	for range steps {
		n, start := b.steps, 100+float64(b.steps)*stepTime.Seconds()
		end := start + stepTime.Seconds()
		b.steps++
		send(b.frontend, fmt.Sprintf(`{"type":"arrive","t":%f,"id":"r%d"}`, start-0.125, n))
		send(b.scheduler, fmt.Sprintf(`{"type":"arrive","t":%f,"id":"r%d"}`+"\n"+`{"type":"queued","t":%[1]f,"id":"r%[2]d"}`, start, n))
		time.Sleep(stepTime)
		send(b.worker, fmt.Sprintf(`{"type":"work","t":%f,"step":%d,"phases":[{"name":"forward","t_start":%f,"t_end":%[1]f}]}`, end, n, start))
		send(b.scheduler, fmt.Sprintf(`{"type":"step","number":%d,"t_start":%f,"t_end":%f,"decoding":%d,"requests":[{"id":"r%[1]d","scheduled":8,"new":1}]}`,
			n, start, end, min(n, lifetime-1)))
		if old := n - lifetime + 1; old >= 0 {
			send(b.frontend, fmt.Sprintf(`{"type":"finish","t":%f,"id":"r%d","output_tokens":%d}`, end, old, lifetime))
			send(b.scheduler, fmt.Sprintf(`{"type":"abort","t":%f,"id":"r%d"}`, end, old))
		}
	}
}

func (b *busyServer) stop() {
	for _, conn := range []net.Conn{b.scheduler, b.frontend, b.worker} {
		conn.Close()
	}
	synctest.Wait()
}

func replayFile(t *testing.T, path string) (got rig.Samples, warnings string) {
	t.Helper()
	tel := newTelemetry(t)
	if _, err := replay.File(t.Context(), tel, path, func(err error) { warnings += err.Error() + "\n" }); err != nil {
		t.Fatal(err)
	}
	return rig.Read(t, tel), warnings
}

func TestAGroupsLinesArePlayedAfterTheWaitThoughAllAreSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.busyServer().run(lifetime)
		time.Sleep(replay.Wait - stepTime)
		rig.Read(t, f.tel).Want(t, rig.Samples{stops: 0})
		time.Sleep(stepTime + tickInterval)
		synctest.Wait()
		rig.Read(t, f.tel).Want(t, rig.Samples{stops: 1})
	})
}

func TestRotatedFilesReplayTogetherAndAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newRotatingFixture(t, rotate.Config{Size: 16 << 10})
		server := f.busyServer()
		server.run(100)
		server.stop()
		rig.Read(t, f.tel).Want(t, rig.Samples{stops: 101 - lifetime, "otelllm_requests_total{outcome=abort}": 0})
		f.wantSameReplay()
		if _, warnings := replayFile(t, f.recording); warnings != "" {
			t.Errorf("together: %s", warnings)
		}

		files := slices.Collect(rotate.Files(f.recording))
		if len(files) < 4 {
			t.Fatalf("got only %q", files)
		}
		for _, path := range files[:len(files)-1] {
			if got, warnings := replayFile(t, path); warnings != "" || got[stops] < 10 || got["otelllm_requests_total{outcome=abort}"] > 0 {
				t.Errorf("%s alone has %v stops, and warnings %q", path, got[stops], warnings)
			}
		}

		if err := os.Remove(files[1]); err != nil {
			t.Fatal(err)
		}
		if _, warnings := replayFile(t, f.recording); strings.Count(warnings, "\n") != 1 || !strings.Contains(warnings, "has a hole") {
			t.Errorf("with a file missing: %s", warnings)
		}
	})
}

func TestAFileReplaysAloneWithMoreOpenThanALineHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newRotatingFixture(t, rotate.Config{Size: 64 << 20})
		const open = 2000
		conn, adapter := f.connect(engineLine), strings.Repeat("x", events.MaxLine/open)
		for i := range open {
			send(conn, fmt.Sprintf(`{"type":"arrive","t":1,"id":"%d","lora":%q}`, i, adapter))
		}
		if err := os.Remove(f.recording); err != nil {
			t.Fatal(err)
		}
		send(conn, `{"type":"tick","t":1}`)
		send(conn, `{"type":"abort","t":2,"id":"7"}`)
		conn.Close()
		synctest.Wait()
		_ = f.recorder.close()
		got, warnings := replayFile(t, f.recording)
		got.Want(t, rig.Samples{"otelllm_requests_total{outcome=abort}": 1, "otelllm_requests_total{outcome=abandoned}": open - 1})
		if warnings != "" {
			t.Error(warnings)
		}
	})
}

// A valve is an output that fails while it is shut.
type valve struct {
	bytes.Buffer
	shut atomic.Bool
	// delay is how long each write takes.
	delay time.Duration
}

func (v *valve) Write(p []byte) (int, error) {
	time.Sleep(v.delay)
	if v.shut.Load() {
		return 0, io.ErrShortWrite
	}
	return v.Buffer.Write(p)
}

func padding(bytes int) string {
	return `{"type":"tick","t":100,"padding":"` + strings.Repeat("x", bytes) + `"}`
}

func TestARecordingOutlastsAFileThatFailsOrIsSlow(t *testing.T) {
	for _, slow := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			f, out := &fixture{t: t, server: newServer(newTelemetry(t), slog.New(slog.DiscardHandler))}, new(valve)
			text := twoOpen + "\n" + finishA + "\n"
			if out.shut.Store(!slow); slow {
				out.delay, text = blockedAfter/2, text+strings.Repeat(padding(maxUnwritten/8)+"\n", 11)
			}
			f.record(rotate.Stream(out))
			f.take(strings.NewReader(text))
			time.Sleep(time.Minute)
			out.shut.Store(false)
			if err := f.recorder.close(); err != nil || strings.Count(out.String(), "\n") <= strings.Count(text, "\n") {
				t.Errorf("slow %v: got %d lines, and %v", slow, strings.Count(out.String(), "\n"), err)
			}
		})
	}
}

func TestARecordingThatWasTruncatedBeginsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		conn := f.connect(twoOpen)
		if err := os.Truncate(f.recording, 0); err != nil {
			t.Fatal(err)
		}
		send(conn, `{"type":"tick","t":2}`)
		send(conn, finishA)
		got, warnings := replayFile(t, f.recording)
		if got[stops] != 1 || !strings.Contains(warnings, "could not write 1 lines") {
			t.Errorf("got %v stops, and warnings %q", got[stops], warnings)
		}
	})
}

func TestARecordingWithAHoleSaysSoAndGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, out := &fixture{t: t, server: newServer(newTelemetry(t), slog.New(slog.DiscardHandler))}, new(valve)
		f.record(rotate.Stream(out))
		server := f.busyServer()
		for _, shut := range []bool{false, true, false} {
			out.shut.Store(shut)
			if shut {
				send(server.worker, padding(maxUnwritten/2), padding(maxUnwritten/2))
			}
			server.run(40)
		}
		server.stop()
		if f.recorder.close() == nil {
			t.Error("the close does not tell of the hole")
		}
		live := rig.Read(t, f.tel)
		live.Want(t, rig.Samples{stops: 121 - lifetime})

		path := filepath.Join(t.TempDir(), "f")
		if err := os.WriteFile(path, out.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
		got, warnings := replayFile(t, path)
		got.Want(t, rig.Samples{"otelllm_sdk_dropped_total{reason=lost_event}": live["otelllm_sdk_dropped_total{reason=recording_line}"]})
		if strings.Count(warnings, "\n") != 1 || !strings.Contains(warnings, "has a hole") || got[stops] < 70 || got[stops] > 80 {
			t.Errorf("got %v stops, and warnings %q", got[stops], warnings)
		}
	})
}

func TestAnOutputThatNobodyReadsDoesNotStopTheCounting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(newTelemetry(t), slog.New(slog.DiscardHandler))
		unread, out := io.Pipe()
		defer unread.Close()
		s.record(rotate.Stream(out))
		line := strings.Replace(padding(maxUnwritten/8), "100", "1", 1) + "\n"
		s.take(strings.NewReader(twoOpen + "\n" + strings.Repeat(line, 19) + finishA))
		got := rig.Read(t, s.tel)
		if got[stops] != 1 || got["otelllm_sdk_dropped_total{reason=recording_line}"] == 0 {
			t.Errorf("got %v and %v", got[stops], got.Matching("otelllm_sdk_dropped"))
		}
		unread.Close()
		_ = s.recorder.close()
	})
}

func TestARunThatWasKilledIsReplayedBeforeTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.connect(twoOpen)
		_ = f.recorder.close()

		next := newServer(newTelemetry(t), f.log)
		file, err := rotate.Open(f.recording, rotate.Config{Size: 1 << 20, Kind: rotate.Recording})
		if err != nil {
			t.Fatal(err)
		}
		next.record(file)
		next.take(strings.NewReader(engineLine + "\n" + `{"type":"arrive","t":1,"id":"a"}` + "\n" + finishA))
		_ = next.recorder.close()
		got, _ := replayFile(t, f.recording)
		got.Want(t, rig.Samples{stops: 1, tokens: 2, "otelllm_requests_total{outcome=abandoned}": 2})
	})
}
