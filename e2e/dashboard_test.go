package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/plugins"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"

	"github.com/otelllm/otelllm-go/e2e/harness"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

const dashboardFile = "grafana/otelllm.json"

type dashboardPanel struct {
	ID      int
	Title   string
	GridPos struct{ X, Y, W, H int }
	Targets []struct{ Expr string }
}

func dashboardPanels(t *testing.T) []dashboardPanel {
	t.Helper()
	var board struct{ Panels []dashboardPanel }
	if err := json.Unmarshal([]byte(readFleetFile(t, dashboardFile)), &board); err != nil || len(board.Panels) == 0 {
		t.Fatalf("%s has %d panels: %v", dashboardFile, len(board.Panels), err)
	}
	return board.Panels
}

// Grafana's SDK is generated from Grafana's schemas, and its strict decoder
// refuses a field that is unknown, missing or of the wrong type.
func TestDashboardFitsGrafanasSchema(t *testing.T) {
	plugins.RegisterDefaultPlugins()
	problems := func(text string) cog.BuildErrors {
		var board dashboard.Dashboard //nolint:staticcheck // Older Grafanas do not know its successor's schema.
		// The error is a list, and is not nil even when that is empty.
		list, ok := errors.AsType[cog.BuildErrors](board.UnmarshalJSONStrict([]byte(text)))
		if !ok {
			t.Fatal("the dashboard is not JSON")
		}
		return list
	}
	text := readFleetFile(t, dashboardFile)
	if list := problems(text); len(list) > 0 {
		t.Error(list)
	}
	if len(problems(strings.ReplaceAll(text, "gridPos", "grid_pos"))) == 0 {
		t.Error("the decoder let a misspelt field pass")
	}
}

// A new panel begins as a copy of another.
func TestDashboardPanelsHaveTheirOwnIDAndPlace(t *testing.T) {
	area := func(p dashboardPanel) image.Rectangle {
		return image.Rect(p.GridPos.X, p.GridPos.Y, p.GridPos.X+p.GridPos.W, p.GridPos.Y+p.GridPos.H)
	}
	panels := dashboardPanels(t)
	for i, panel := range panels {
		for _, other := range panels[:i] {
			if panel.ID == other.ID || area(panel).Overlaps(area(other)) {
				t.Errorf("%q has the id or the place of %q", panel.Title, other.Title)
			}
		}
	}
}

func TestDashboardQueriesFollowItsVariables(t *testing.T) {
	selector := regexp.MustCompile(`\b(?:vllm:|otelllm_)\w+(?:\{[^}]*\})?`)
	for _, panel := range dashboardPanels(t) {
		for _, target := range panel.Targets {
			for _, series := range selector.FindAllString(target.Expr, -1) {
				want := `{job="$job", instance=~"$instance"`
				if !strings.HasPrefix(series, "otelllm_sdk_") { // which are about a process, not a model
					want += `, model_name=~"$model_name"`
				}
				if !strings.Contains(series, want) {
					t.Errorf("panel %s: %s lacks %s", panel.Title, series, want)
				}
			}
		}
	}
}

// notFromSpans matches the series that only a scrape of an engine gives.
var notFromSpans = regexp.MustCompile(`vllm:num_requests_(running|waiting)|otelllm_stalled_seconds|otelllm_engine_speed_ratio|otelllm_sdk_`)

func TestDashboardAndRulesFindTheirData(t *testing.T) {
	g := newGateway(t)
	g.start(t, hungBackend(t))
	e := startFleetEngine(t, g.otlpAddr, otelllm.SLO{TTFT: 50 * time.Millisecond})
	prometheus := startFleetPrometheus(t, []*fleetEngine{e}, g)
	// Twice, since a rate needs a series to have been seen to rise.
	for range 2 {
		e.replay(t, "mixed")
		reportWhatRecordingsLack(t, e)
		awaitEqualCounts(t, prometheus, []*fleetEngine{e}, "", nil)
	}

	queries := map[string]string{} // to where each is from
	for _, job := range []string{"engines", "gateways"} {
		variables := strings.NewReplacer("$job", job, "$instance", ".*", "$model_name", ".*", "$__rate_interval", "10m")
		for _, panel := range dashboardPanels(t) {
			for _, target := range panel.Targets {
				if job == "engines" || !notFromSpans.MatchString(target.Expr) {
					queries[variables.Replace(target.Expr)] = "panel " + panel.Title
				}
			}
		}
		for _, rule := range readRules(t, "recording.yaml") {
			queries[fmt.Sprintf("%s{job=%q}", rule.Record, job)] = "a recording rule"
		}
	}
	// The unit tests of the alerts make up their series. These show that they exist.
	for _, rule := range readRules(t, "alerts.yaml") {
		for _, name := range regexp.MustCompile(`\b(vllm:|otelllm_|otelcol_|job_model:)[\w:]+`).FindAllString(rule.Expr, -1) {
			if !strings.HasSuffix(name, "_failed_spans") { // which appear at the first failure
				queries[name] = "alert " + rule.Alert
			}
		}
	}
	t.Logf("running %d queries", len(queries))
	harness.Eventually(t, "every query returns data", func() (err error) {
		for query, from := range queries {
			values := slices.Collect(maps.Values(queryVector(t, prometheus, query)))
			if !slices.ContainsFunc(values, func(v float64) bool { return !math.IsNaN(v) }) {
				err = errors.Join(err, fmt.Errorf("%s: %s gives %v", from, query, values))
			}
		}
		return err
	})
}

// reportWhatRecordingsLack runs a request with what only some engines report, so
// that no panel has to be excused.
func reportWhatRecordingsLack(t *testing.T, e *fleetEngine) {
	engine := e.Engine(otelllm.EngineInfo{Model: "swapping"})
	_, r := engine.StartRequest(t.Context(), otelllm.RequestInfo{ID: strconv.Itoa(e.requests), PromptTokens: 8, Tenant: "acme",
		Fingerprint: otelllm.FingerprintTokens(make([]int, 8), "")})
	e.requests++
	r.StartStage(semconv.StageTokenize).End()
	r.Queued()
	step := engine.StartStep()
	step.StartPhase(semconv.PhaseForward).End()
	began := time.Now()
	time.Sleep(50 * time.Millisecond)
	engine.Evidence(otelllm.Evidence{Start: began, End: time.Now(), Reason: spans.ReasonCompile})
	step.Schedule(r, 8)
	step.Cached(r, 0)
	step.Output(r, 1)
	step.Finish(r, otelllm.Stop)
	step.Swapped(1, 0.5)
	step.Lookups(otelllm.ExternalCache, 8, 4)
	step.KVUsage(-1) // misuse
	step.End()
	r.End()
	engine.Dropped("test", 1)
	e.flush(t)
}
