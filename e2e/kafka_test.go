package e2e

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/otelllm/otelllm-go/e2e/harness"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/semconv"
)

// The broker is franz-go's in-process one, not Kafka itself.
func TestKafkaSharesWholeTracesBetweenGateways(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(4, "otlp_spans"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	broker := "KAFKA_ADDR=" + cluster.ListenAddrs()[0]

	// Each gateway has a backend of its own, which shows what that gateway got.
	gateways := []*gateway{newGateway(t, "kafka-gateway.yaml"), newGateway(t, "kafka-gateway.yaml")}
	backends := []*harness.Jaeger{harness.StartJaeger(t), harness.StartJaeger(t)}
	for i, g := range gateways {
		g.start(t, backends[i].OTLPAddr, broker, "KEEP_PERCENT=100")
	}
	otlpAddr, _ := startAgent(t, fleetFile("kafka-agent.yaml"), broker)
	engines := []*fleetEngine{startFleetEngine(t, otlpAddr, otelllm.SLO{}), startFleetEngine(t, otlpAddr, otelllm.SLO{})}
	prometheus := startFleetPrometheus(t, engines, gateways...)
	awaitBalance(t, cluster, len(gateways))

	sent, total := map[string]int{}, 0
	for _, e := range engines {
		e.replay(t, "mixed")
		for _, span := range e.sent.GetSpans() {
			sent[span.SpanContext.TraceID().String()]++
			total++
		}
	}
	awaitEqualCounts(t, prometheus, engines, "instance", nil)

	harness.Eventually(t, "every trace is whole in one backend", func() error {
		arrived := 0
		for i, backend := range backends {
			requests := 0
			for _, trace := range fleetTraces(t, backend) {
				if want := sent[fmt.Sprintf("%032s", trace.TraceID)]; len(trace.Spans) != want {
					return fmt.Errorf("gateway %d got %d of the %d spans of a trace", i, len(trace.Spans), want)
				}
				arrived += len(trace.Spans)
				requests += len(trace.Named(semconv.SpanRequest))
			}
			if requests == 0 {
				return fmt.Errorf("gateway %d got no request", i)
			}
		}
		if arrived != total {
			return fmt.Errorf("%d of %d spans arrived", arrived, total)
		}
		return nil
	})
}

// awaitBalance waits until each gateway has its partitions. One that moved in the
// middle of the test would split a trace, and might repeat a message.
func awaitBalance(t *testing.T, cluster *kfake.Cluster, gateways int) {
	t.Helper()
	client, err := kadm.NewOptClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	harness.Eventually(t, "the gateways have shared the partitions", func() error {
		groups, err := client.DescribeGroups(t.Context(), "otelllm-gateways")
		if err != nil {
			return err
		}
		group, consuming := groups["otelllm-gateways"], 0
		for _, member := range group.Members {
			if assigned, ok := member.Assigned.AsConsumer(); ok && len(assigned.Topics) > 0 {
				consuming++
			}
		}
		if group.State != "Stable" || consuming != gateways {
			return fmt.Errorf("the group is %s, and %d members have partitions", group.State, consuming)
		}
		return nil
	})
}
