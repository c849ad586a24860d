//go:build pictures

package e2e

import (
	"encoding/csv"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// TestPictures takes the manual's pictures. It only clicks what a person would,
// and saves what the browser then shows.
func TestPictures(t *testing.T) {
	browser := startBrowser(t)

	t.Run("report", func(t *testing.T) {
		traces := filepath.Join(t.TempDir(), "traces.jsonl")
		harness.Run(t, harness.Command(harness.Build(t, "examples/simulate"), nil, "-traces-out", traces))
		p := openReport(t, browser, desktop, traces)
		p.search("r12")
		p.expect("#inspector .blame", "r20")
		p.text(`(document.activeElement.blur(), scrollTo(0, 0))`)
		height, err := strconv.ParseInt(p.text(`Math.ceil($(".explorer").getBoundingClientRect().bottom + 16)`), 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		p.do(chromedp.EmulateViewport(desktop, height))
		p.text(`new Promise(requestAnimationFrame)`)
		p.save(chromedp.CaptureScreenshot(), harness.Path("docs", "images", "report.png"))
		p.save(chromedp.Screenshot(chromedp.CSS(".explorer")), harness.Path("docs", "images", "request.png"))
	})

	t.Run("jaeger", func(t *testing.T) {
		jaeger, traces := harness.StartJaeger(t), filepath.Join(t.TempDir(), "traces.jsonl")
		harness.Run(t, harness.Command(harness.Build(t, "cmd/otelllm"), jaeger.Env(), "replay", recording("preemption"), "--traces-out", traces))
		trace := preemptedTrace(t, traces)
		jaeger.Trace(t, trace)
		p := newTab(t, browser, 1200)
		p.do(chromedp.Navigate(jaeger.URL+"/trace/"+trace), chromedp.WaitVisible(chromedp.CSS(".span-name")))
		p.click(".span-name")
		p.do(chromedp.WaitVisible(chromedp.CSS(".AccordianKeyValues--header")))
		p.click(".AccordianKeyValues--header")
		p.text(`$$(".KeyValueTable--row").find((row) => row.innerText.startsWith("otelllm.summary")).scrollIntoView({block: "center"})`)
		p.text(`new Promise((done) => setTimeout(done, 1000))`) // The list of spans draws only what it has scrolled to.
		p.save(chromedp.CaptureScreenshot(), harness.Path("docs", "images", "jaeger-request.png"))
	})
}

// preemptedTrace picks a request that was preempted once, and names that as its cause.
func preemptedTrace(t *testing.T, traces string) string {
	rows, err := csv.NewReader(strings.NewReader(runOtelllm(t, "export", traces, "--format", "requests-csv"))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range rows[1:] {
		cell := func(name string) string { return row[slices.Index(rows[0], name)] }
		if cell("preemptions") == "1" && cell("cause") == "kv" && cell("worst_gap_cause") == "kv" {
			return cell("trace_id")
		}
	}
	t.Fatal("no request was preempted")
	return ""
}
