package connector

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/otelllm/otelllm-go/semconv"
)

const requestsTotal = "otelllm_requests_total"

func TestCollation(t *testing.T) {
	for _, test := range []struct {
		name      string
		configure func(*Config)
		replicas  int
		want      map[string]float64 // requests, by a label
	}{
		{
			name: "each replica by itself", configure: func(*Config) {}, replicas: 3,
			want: map[string]float64{"service.instance.id=a": 2, "service.instance.id=b": 1, "service.instance.id=c": 1, "model_name=m": 3},
		},
		{
			name: "added up by service", configure: func(c *Config) { c.ResourceAttributes = []string{"service.name"} }, replicas: 1,
			want: map[string]float64{"service.name=llm": 4, "service.instance.id=a": 0, "model_name=m": 3},
		},
		{
			name: "past the limit", configure: func(c *Config) { c.MaxReplicas = 1 }, replicas: 2,
			want: map[string]float64{"service.instance.id=a": 2, "otel.metric.overflow=true": 2},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			config := defaultConfig()
			test.configure(config)
			r := start(t, config)
			r.feed(oneRequest(t, "a", "m"), oneRequest(t, "b", "m"), oneRequest(t, "c", "m"), oneRequest(t, "a", "n"))
			flushed := r.finish()
			if len(flushed) != test.replicas {
				t.Errorf("got metrics of %d replicas, want %d", len(flushed), test.replicas)
			}
			for label, want := range test.want {
				samplesOf(flushed...).expect(t, want, requestsTotal, label)
			}
		})
	}
}

func TestCollectorsThatShareAReplicaWriteDifferentSeries(t *testing.T) {
	one, other := startAs(t, "one", defaultConfig()), startAs(t, "other", defaultConfig())
	one.feed(oneRequest(t, "a", "m"))
	other.feed(oneRequest(t, "a", "m"), oneRequest(t, "a", "m"))
	got := samplesOf(append(one.finish(), other.finish()...)...)
	got.expect(t, 3, requestsTotal)
	got.expect(t, 2, requestsTotal, "collector.instance.id=other")
}

func TestSilentEnginesExpireAndStartAgainFromZero(t *testing.T) {
	busy, quiet, gone := oneRequest(t, "a", "busy"), oneRequest(t, "a", "quiet"), oneRequest(t, "gone", "m")
	synctest.Test(t, func(t *testing.T) {
		r := start(t, defaultConfig())
		// after waits, and returns the one flush that follows.
		after := func(d time.Duration) (replicas int, _ samples) {
			time.Sleep(d)
			synctest.Wait()
			r.sink.Reset()
			time.Sleep(defaultConfig().FlushInterval)
			synctest.Wait()
			return len(r.sink.AllMetrics()), samplesOf(r.sink.AllMetrics()...)
		}

		r.feed(busy, quiet, gone)
		_, got := after(9 * time.Minute)
		got.expect(t, 3, requestsTotal)

		r.feed(busy)
		replicas, got := after(time.Minute)
		if replicas != 1 {
			t.Errorf("%d replicas are left, want 1", replicas)
		}
		got.expect(t, 2, requestsTotal)
		got.expect(t, 2, requestsTotal, "model_name=busy")

		r.feed(quiet, gone)
		_, got = after(0)
		got.expect(t, 1, requestsTotal, "model_name=quiet")
		got.expect(t, 1, requestsTotal, "service.instance.id=gone")
	})
}

func TestEnginesPastTheLimitShareALabelThatExpiresToo(t *testing.T) {
	const maxEngines, extra = 256, 50
	flood, busy := ptrace.NewTraces(), oneRequest(t, "a", "busy")
	for i := range maxEngines - 1 + extra {
		batch := ptrace.NewTraces()
		busy.CopyTo(batch)
		requestSpan(batch).Attributes().PutStr(string(semconv.Model), strconv.Itoa(i))
		batch.ResourceSpans().MoveAndAppendTo(flood.ResourceSpans())
	}
	synctest.Test(t, func(t *testing.T) {
		config := defaultConfig()
		config.FlushInterval, config.Vocabularies = config.Expiration, []semconv.Vocabulary{semconv.GenAI}
		const requests = "gen_ai.server.request.duration_count"
		r := start(t, config)
		r.feed(busy, flood)
		time.Sleep(config.Expiration + time.Second)
		got := samplesOf(r.sink.AllMetrics()...)
		got.expect(t, maxEngines+extra, requests)
		got.expect(t, extra, requests, "engine="+semconv.Overflow)

		r.feed(busy)
		time.Sleep(config.Expiration)
		samplesOf(r.finish()...).expect(t, 2, requests)
	})
}
