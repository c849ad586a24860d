package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/otelllm/otelllm-go/examples/internal/scheduler"
	"github.com/otelllm/otelllm-go/otelllm"
)

func TestAServerThatCannotListenWritesNoMetrics(t *testing.T) {
	*listen, *metricsOut = "127.0.0.1:99999", filepath.Join(t.TempDir(), "metrics.txt")
	if err := run(scheduler.DefaultConfig(), otelllm.SLO{}); err == nil {
		t.Error("it listened")
	}
	if _, err := os.Stat(*metricsOut); err == nil {
		t.Error("it would have replaced the metrics of an earlier run")
	}
}
