package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

func testFindings(t *testing.T, browser chromium) {
	traces := replayedTraces(t, harness.Path("testdata", "cache", "flushed.events.jsonl.gz"))
	p, screen := openReport(t, browser, desktop, traces), strings.Join(strings.Fields(runOtelllm(t, "explain", traces)), " ")
	// The page has more examples than a terminal.
	said := p.text(`$$("#diagnosis :is(h2, h3, p)").map((e) => e.innerText.replace(/(; see [^,.]+).*/, "$1")).join("\n")`)
	for line := range strings.SplitSeq(said, "\n") {
		if !strings.Contains(screen, line) {
			t.Errorf("the page says %q, and explain says %s", line, screen)
		}
	}
	p.holds(fmt.Sprintf(`$$("#diagnosis li").length === %d`, strings.Count(screen, "→")), "a finding is missing")
	p.expectOnScreen("#diagnosis li")
	p.expect("#diagnosis", "cache_miss (evicted), since")
	p.expect(".figures", "% possible", "tokens missed (evicted)")
	p.expect(".tenants", "Cache hits")
	p.expect("#gauges h3", "Prefix cache hits")

	p.click("#diagnosis li:last-child h3 a")
	p.expect("#range", "From "+p.text(`$("#diagnosis li:last-child h3").innerText.match(/\d\d:\d\d:\d\d/)[0]`))
	p.expectOnScreen("#delayed", ".lists ol")
	p.holds(`$$(".u-over").every((chart) => {
		const [mark, range] = [[...chart.querySelectorAll(".mark")].at(-1), chart.querySelector(".range")].map((e) => e.getBoundingClientRect());
		return range.width > 10 && Math.abs(mark.left - range.left) < 2 && Math.abs(mark.right - range.right) < 2;
	})`, "a chart does not mark the finding's range")

	example := p.textOf("#diagnosis li:last-child a.id:first-of-type")
	p.click("#diagnosis li:last-child a.id")
	p.expectPicked(example)
	p.expectOnScreen("#inspector .lead")
	p.expect("#inspector .causes", "cache_miss", "evicted")
}

func testReasonsAndLosses(t *testing.T, browser chromium) {
	p := openReport(t, browser, desktop, replayedTraces(t, harness.Path("testdata", "incidents", "gc-told.events.jsonl.gz")))
	p.expect("#diagnosis", "stall (gc)")
	p.click("#diagnosis a.id")
	p.expect("#inspector .causes", "stall", "garbage collector")

	// The engine stops for two seconds before the last step of a request, and a line is cut short.
	events := madeEngine{requests: 100, apart: 0.02, step: 0.01, ids: 100}.events() + `{"type":"arrive","t":3,"id":"late","prompt_tokens":20}
{"type":"step","t_start":3,"t_end":3.01,"requests":[{"id":"late","scheduled":20,"new":1}]}
{"type":"step","t_start":
{"type":"evidence","t_start":3.01,"t_end":5,"reason":"stack","where":"dequeue (queue.py) < run (worker.py)"}
{"type":"step","t_start":3.01,"t_end":5.02,"requests":[{"id":"late","scheduled":1,"new":1,"finish":"stop"}]}
`
	p = openReport(t, browser, desktop, replayedTraces(t, harness.WriteFile(t, "stuck.events.jsonl", events)))
	p.expectPicked("late")
	p.expect("#inspector", "dequeue (queue.py) < run (worker.py)")
	p.expect("#diagnosis .note", "The input is incomplete", "1 event")
}

func testFleet(t *testing.T, browser chromium, lopsided string) {
	p := openReport(t, browser, desktop, lopsided)
	p.expect("#diagnosis", "imbalance on sim-8b · engine 0")
	p.expect(".figures", "637")
	p.holds(`!$(".verdicts") && $("#fleets").hidden`, "replicas are set against each other")
	p.click(".engines tr:last-child a")
	p.expect("#engine", p.textOf(".engines tr:last-child a"))
	p.search("slowest")
	p.expect("#inspector .lead", "Took 6.14 s")

	p = openReport(t, browser, desktop, lopsided, replayedTraces(t, filepath.Join("testdata", "fleet_healthy.events.jsonl.gz")))
	p.expect(".verdicts h3", "From fleet_imbalance to fleet_healthy")
	p.expect(".verdicts tr:has([data-verdict=better])", "end to end, p50\t3.16 s\t1.36 s\t-57%")
	p.click("#fleets a:last-child")
	p.expect("[data-fleet]:not([hidden]) .figures", "median 1.36 s")
	p.holds(`!$(".mark")`, "the healthy fleet has the other's finding")
}

// testManyPods has two files, of 320 engines each.
func testManyPods(t *testing.T, browser chromium) {
	var events strings.Builder
	one := madeEngine{requests: 2, apart: 0.02, step: 0.01, ids: 2}.events()
	for i := range 320 {
		stream := strings.Replace(one, `"model"`, fmt.Sprintf(`"format":2,"t":0,"engine":"%d","model"`, i), 1)
		events.WriteString(strings.ReplaceAll(stream, `{"type"`, fmt.Sprintf(`{"stream_id":%d,"type"`, i)))
	}
	var files []string
	for _, pod := range []string{"pod-a", "pod-b"} {
		traces := filepath.Join(t.TempDir(), pod+".jsonl")
		harness.Run(t, harness.Command(harness.Build(t, "cmd/otelllm"), []string{"OTEL_RESOURCE_ATTRIBUTES=k8s.pod.name=" + pod},
			"replay", harness.WriteFile(t, "pod.events.jsonl", events.String()), "--traces-out", traces))
		files = append(files, traces)
	}
	p := openReport(t, browser, desktop, files...)
	p.expect("h1", "640 engines")
	p.holds(`!$(".verdicts") && $$(".engines a").length === 640 && document.body.scrollHeight < 4000`, "the fleet is not one page")
	// Every engine has the same ids at the same times.
	p.click(".engines tr:last-child a")
	p.expect("#engine", "pod-b", "engine 319")
}

type explained struct {
	ID      string
	Start   time.Time
	Seconds float64 `json:"e2e_s"`
	Culprit string  `json:"culprit_id"`
	Causes  []struct {
		By   string
		Owed float64 `json:"by_s"`
	}
}

func explainEach(t *testing.T, traces string) (all []explained) {
	for line := range strings.Lines(runOtelllm(t, "explain", "--json", traces)) {
		var r explained
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			t.Fatal(err)
		}
		all = append(all, r)
	}
	return all
}

func testBars(t *testing.T, browser chromium, traces string) {
	const bins = 120
	requests := explainEach(t, traces)
	first, length := slices.MinFunc(requests, func(a, b explained) int { return a.Start.Compare(b.Start) }).Start, 0.0
	for _, r := range requests {
		length = max(length, r.Start.Sub(first).Seconds()+r.Seconds)
	}
	var bars [bins]explained
	for _, r := range requests {
		if bar := &bars[int(bins*r.Start.Sub(first).Seconds()/length)]; r.Seconds > bar.Seconds {
			*bar = r
		}
	}
	p, peaks := openReport(t, browser, desktop, traces), 0
	for i := 1; i < bins-1; i++ {
		if bars[i].Seconds > max(bars[i-1].Seconds, bars[i+1].Seconds) {
			x, y := p.pointIn(".lists .u-over", (float64(i)+0.5)/bins, 30)
			p.clickAt(math.Round(x), y)
			p.expectPicked(bars[i].ID)
			peaks++
		}
	}
	p.expectOnScreen("#inspector .lead")
	if peaks < 20 {
		t.Errorf("the chart has only %d peaks", peaks)
	}
}

func testVictims(t *testing.T, browser chromium, traces string) {
	// By culprit and victim. It is 0 for a victim that names the culprit for its worst gap alone.
	owed, inGaps, culprit := map[string]map[string]float64{}, map[string]int{}, ""
	add := func(by, victim string, seconds float64) {
		if owed[by] == nil {
			owed[by] = map[string]float64{}
		}
		owed[by][victim] += seconds
	}
	for _, r := range explainEach(t, traces) {
		for _, cause := range r.Causes {
			add(cause.By, r.ID, cause.Owed)
		}
		if r.Culprit != "" {
			add(r.Culprit, r.ID, 0)
			inGaps[r.Culprit]++
		}
		if inGaps[r.Culprit] > inGaps[culprit] {
			culprit = r.Culprit
		}
	}
	p := openReport(t, browser, desktop, traces)
	p.search(culprit)
	rows := strings.Split(p.textOf(".victims tr"), "\n")
	if len(rows) != len(owed[culprit]) || len(rows) < 61 {
		t.Fatalf("%s has %d victims, want %d", culprit, len(rows), len(owed[culprit]))
	}
	for _, row := range rows {
		cells := strings.Split(row, "\t")
		want, named := owed[culprit][cells[0]]
		cost, err := time.ParseDuration(strings.ReplaceAll(cells[1], " ", ""))
		isBound := strings.HasPrefix(cells[1], "part of ")
		if !named || isBound != (want == 0) || !isBound && (err != nil || math.Abs(cost.Seconds()/want-1) > 0.006) || !strings.HasPrefix(cells[2], "step ") {
			t.Errorf("a victim reads %q, where by_s is %v", row, want)
		}
	}

	step := strings.TrimPrefix(p.textOf(".victims tr:first-child .step"), "step ")
	p.click(".victims .step")
	p.expectOnScreen("#timeline")
	p.holds(fmt.Sprintf(labels+`.includes(%q)`, step), "the timeline does not show the step")
	p.click(".victims a.id")
	p.expect("#inspector .causes", strings.Split(rows[0], "\t")[1]+" of it by "+culprit)
}

func testTheme(p reportTab) {
	const pictures = `$$("canvas").map((c) => c.toDataURL())`
	use := func(scheme string) {
		p.do(chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
			_, err := cdp.Call(ctx, target, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			})
			return err
		}))
		p.text(`new Promise(requestAnimationFrame)`)
	}
	use("light")
	p.text(`void (window.light = %s)`, pictures)
	use("dark")
	p.holds(pictures+`.every((picture, i) => picture !== light[i])`, "a chart has kept the old theme")
	p.holds(`getComputedStyle($("#timeline .picked")).stroke === getComputedStyle(document.body).color`, "the timeline has kept the old theme")
}
