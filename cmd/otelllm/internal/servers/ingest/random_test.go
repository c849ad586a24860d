package ingest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
)

// randomLine returns a line that is well formed, and seldom makes sense.
func randomLine(random *rand.Rand, now float64) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	id := func() string { return pick(`"a"`, `"b"`, `"c"`, `"d"`, `"p"`) }
	at := func() float64 {
		if random.IntN(30) == 0 {
			return []float64{0, now - 30, now + 30, now + 7200, now * 1000, 1.79e9}[random.IntN(6)]
		}
		return now - random.Float64()/4
	}
	switch lineType := pick("arrive", "arrive", "step", "step", "queued", "abort", "finish", "reject", "end", "output",
		"scheduled", "preempted", "waiting", "update", "stage", "restate", "work", "tick"); lineType {
	case "step":
		end := at()
		return fmt.Sprintf(`{"type":"step","number":%d,"t_start":%f,"t_end":%f,"decoding":%d,%s:[%s],"requests":[{"id":%s,"scheduled":1,"new":1%s}]}`,
			random.IntN(5), end-random.Float64(), end, random.IntN(3), pick(`"idle"`, `"preempted"`, `"x"`), id(), id(), pick("", "", `,"cached":0`, `,"finish":"stop"`))
	case "restate":
		return fmt.Sprintf(`{"type":"restate","t":%f,"requests":[{"id":%s,"running":true,"generated":2},{"id":%s}]}`, at(), id(), id())
	default:
		return fmt.Sprintf(`{"type":%q,"t":%f,"id":%s,"name":"x","t_start":%f,"t_end":%[2]f,"step":%[5]d%s}`, lineType, at(), id(), at(), random.IntN(5),
			pick("", `,"output_tokens":2`, `,"output_tokens":0`, `,"parent":"p","n":2`, `,"new":1,"cause":"grammar"`))
	}
}

func TestWhateverProcessesSayReplaysAndLeavesNothingOpen(t *testing.T) {
	for seed := range uint64(3) {
		synctest.Test(t, func(t *testing.T) {
			f, random, began := newRotatingFixture(t, rotate.Config{Size: 16 << 10}), rand.New(rand.NewPCG(seed, 0)), time.Now()
			now := func() float64 { return 5000 + time.Since(began).Seconds() }
			roles := []string{`"group":"g"`, `"group":"g","engine":1`, `"group":"g","role":"frontend"`, `"group":"g","role":"worker"`, `"engine":2`}
			header := func(i int) string {
				return fmt.Sprintf(`{"type":"engine","format":2,"model":"m","t":%f,%s}`, now(), roles[i])
			}
			var processes []net.Conn
			for i := range roles {
				processes = append(processes, f.connect(header(i)))
			}
			for range 600 {
				i := random.IntN(len(roles))
				if time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond); random.IntN(100) == 0 {
					send(processes[i], header(i))
				}
				send(processes[i], randomLine(random, now()))
			}
			for _, conn := range processes {
				conn.Close()
			}
			synctest.Wait()
			if _, stack, panicked := strings.Cut(f.logged.String(), "a fault in ingest"); panicked {
				t.Fatalf("seed %d: %s", seed, stack)
			}
			for series, open := range rig.Read(t, f.tel).Matching("vllm:num_requests_") {
				if open != 0 {
					t.Errorf("seed %d: %s is %v", seed, series, open)
				}
			}
			f.wantSameReplay()
		})
	}
}
