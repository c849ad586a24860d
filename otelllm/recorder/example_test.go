package recorder_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/recorder"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

func Example() {
	ctx := context.Background()
	rec := recorder.New(recorder.Options{})
	tel, err := setup.New(ctx, setup.WithSampleRatio(0), setup.WithEngineOptions(rec.EngineOption()))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = tel.Shutdown(ctx) }()

	// This server is the operator's, and not the one that takes inference requests.
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", tel.MetricsHandler())
	mux.Handle(recorder.Path, rec)
	admin := httptest.NewServer(mux)
	defer admin.Close()

	_, request := tel.Engine(otelllm.EngineInfo{Model: "m"}).StartRequest(ctx, otelllm.RequestInfo{ID: "r12"})
	request.Queued()

	// otelllm top and otelllm explain take admin.URL, and do this.
	if reply, err := http.Get(admin.URL + recorder.Path); err == nil {
		defer reply.Body.Close()
		traces, _ := io.ReadAll(reply.Body)
		fmt.Println(strings.Contains(string(traces), `"r12"`))
	}
	// Output: true
}
