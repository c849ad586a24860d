package harness

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"testing"
)

// Prometheus is a running Prometheus that stores exemplars.
type Prometheus struct {
	*Process
	URL string
}

// StartPrometheus starts a Prometheus that scrapes /metrics at target, a
// host:port, every second.
func StartPrometheus(t testing.TB, target string) *Prometheus {
	t.Helper()
	config := WriteFile(t, "prometheus.yaml", fmt.Sprintf(
		"scrape_configs: [{job_name: engine, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", target))
	addr := FreeAddr(t)
	cmd := Command(Tool(t, "prometheus"), nil, "--config.file="+config, "--storage.tsdb.path="+t.TempDir(),
		"--web.listen-address="+addr, "--enable-feature=exemplar-storage")
	p := &Prometheus{URL: "http://" + addr}
	p.Process = Start(t, cmd, p.URL+"/-/ready")
	return p
}

// Value waits until a PromQL query gives exactly one series, with a value other
// than NaN, and returns the value. To wait for a value, compare in the query:
// "sum(x_total) >= 100".
func (p *Prometheus) Value(t testing.TB, query string) (value float64) {
	t.Helper()
	type vector struct{ Result []struct{ Value [2]any } }
	Eventually(t, "Prometheus answers "+query, func() error {
		answer, err := getData[vector](p.URL + "/api/v1/query?query=" + url.QueryEscape(query))
		if err != nil {
			return err
		}
		if len(answer.Result) != 1 {
			return fmt.Errorf("got %d series, want 1", len(answer.Result))
		}
		if value, err = strconv.ParseFloat(fmt.Sprint(answer.Result[0].Value[1]), 64); math.IsNaN(value) {
			return errors.New("got NaN")
		}
		return err
	})
	return value
}

// An Exemplar is one sample of a histogram, with labels such as trace_id.
type Exemplar struct {
	Labels map[string]string
	Value  float64 `json:",string"`
}

// Exemplars waits until the selected series have an exemplar, and returns all
// that they have.
func (p *Prometheus) Exemplars(t testing.TB, selector string) (exemplars []Exemplar) {
	t.Helper()
	type series struct{ Exemplars []Exemplar }
	Eventually(t, "Prometheus has an exemplar of "+selector, func() error {
		answer, err := getData[[]series](p.URL + "/api/v1/query_exemplars?query=" + url.QueryEscape(selector))
		for _, s := range answer {
			exemplars = append(exemplars, s.Exemplars...)
		}
		if err == nil && len(exemplars) == 0 {
			err = errors.New("there is none")
		}
		return err
	})
	return exemplars
}
