package setup_test

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/otelllm/otelllm-go/semconv"
)

// A receiver is a real OTLP/gRPC server on loopback, with gRPC's default limit
// of 4 MiB a message.
type receiver struct {
	ptraceotlp.UnimplementedGRPCServer
	addr   string
	server *grpc.Server
	// before runs at each export. It may block, refuse it, or reject some spans.
	before func(context.Context) (rejected int, err error)

	mu    sync.Mutex
	spans int
	// losses sums the marks by their reason. Those do not count as spans.
	losses   map[string]int64
	metrics  []string
	headers  metadata.MD
	resource map[string]any
}

func startReceiver(t *testing.T, before func(context.Context) (int, error), opts ...grpc.ServerOption) *receiver {
	r := &receiver{addr: "127.0.0.1:0", before: before, losses: map[string]int64{}}
	r.start(t, opts...)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+r.addr)
	return r
}

func (r *receiver) start(t *testing.T, opts ...grpc.ServerOption) {
	listener, err := net.Listen("tcp", r.addr)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(opts...)
	r.addr, r.server = listener.Addr().String(), server
	ptraceotlp.RegisterGRPCServer(server, r)
	pmetricotlp.RegisterGRPCServer(server, &metricReceiver{r: r})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
}

func (r *receiver) Export(ctx context.Context, request ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	response, rejected := ptraceotlp.NewExportResponse(), 0
	if all := request.Traces().ResourceSpans().At(0).ScopeSpans().At(0).Spans(); all.At(0).Name() == semconv.SpanLoss {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, mark := range all.All() {
			attrs := mark.Attributes().AsRaw()
			count, _ := attrs["otelllm.loss.count"].(int64)
			r.losses[fmt.Sprint(attrs["otelllm.loss.reason"])] += count
		}
		return response, nil
	}
	if r.before != nil {
		var err error
		if rejected, err = r.before(ctx); err != nil {
			return response, err
		}
		response.PartialSuccess().SetRejectedSpans(int64(rejected))
	}
	r.note(ctx, request.Traces().ResourceSpans().At(0).Resource(), func() { r.spans += request.Traces().SpanCount() - rejected })
	return response, nil
}

func (r *receiver) note(ctx context.Context, resource pcommon.Resource, count func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.headers, _ = metadata.FromIncomingContext(ctx)
	r.resource = resource.Attributes().AsRaw()
	count()
}

func (r *receiver) received() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.spans
}

type metricReceiver struct {
	pmetricotlp.UnimplementedGRPCServer
	r *receiver
}

func (m *metricReceiver) Export(ctx context.Context, request pmetricotlp.ExportRequest) (pmetricotlp.ExportResponse, error) {
	resource := request.Metrics().ResourceMetrics().At(0)
	m.r.note(ctx, resource.Resource(), func() {
		for _, metric := range resource.ScopeMetrics().At(0).Metrics().All() {
			m.r.metrics = append(m.r.metrics, metric.Name())
		}
	})
	return pmetricotlp.NewExportResponse(), nil
}
