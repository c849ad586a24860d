package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

const desktop, phone = 1440, 390

func runOtelllm(t *testing.T, args ...string) string {
	t.Helper()
	return harness.Run(t, harness.Command(harness.Build(t, "cmd/otelllm"), nil, args...))
}

func replayedTraces(t *testing.T, events string, flags ...string) string {
	t.Helper()
	name, _, _ := strings.Cut(filepath.Base(events), ".")
	traces := filepath.Join(t.TempDir(), name+".jsonl")
	runOtelllm(t, append([]string{"replay", events, "--traces-out", traces}, flags...)...)
	return traces
}

func recording(name string) string {
	return harness.Path("testdata", "recordings", name+".events.jsonl.gz")
}

// A madeEngine writes the events of an engine with 30 slots, whose requests have
// ids of real length. Each takes ten steps.
type madeEngine struct {
	requests int
	// apart is the seconds between arrivals, and step those that a step takes.
	apart, step float64
	// At the step with the number long, if any, a prompt takes a second.
	long int
	// ids is how many there are, after which they are used again.
	ids int
}

func madeID(n int) string { return fmt.Sprintf("chatcmpl-%032x-0", uint64(n+1)*0x9e3779b97f4a7c15) }

func (e madeEngine) traces(t *testing.T, flags ...string) string {
	return replayedTraces(t, harness.WriteFile(t, "made.events.jsonl", e.events()), flags...)
}

func (e madeEngine) events() string {
	type member struct {
		ID        string `json:"id"`
		Scheduled int    `json:"scheduled"`
		New       int    `json:"new"`
		Finish    string `json:"finish,omitempty"`
	}
	var events strings.Builder
	events.WriteString(`{"type":"engine","model":"made","max_model_len":16384,"wall_origin":1767225600}` + "\n")
	var open []string
	steps, arrived, now := map[string]int{}, 0, 0.0
	arrive := func(id string, prompt int, at float64) {
		fmt.Fprintf(&events, `{"type":"arrive","t":%f,"id":%q,"prompt_tokens":%d}`+"\n"+`{"type":"queued","t":%[1]f,"id":%[2]q}`+"\n", at, id, prompt)
		open, steps[id] = append(open, id), 0
	}
	for number := 1; arrived < e.requests || len(open) > 0; number++ {
		for ; arrived < e.requests && float64(arrived)*e.apart <= now; arrived++ {
			arrive(madeID(arrived%e.ids), 20, float64(arrived)*e.apart)
		}
		took, members := e.step, []member{}
		if number == e.long {
			arrive("long", 8000, now)
			took++
		}
		for _, id := range open[:min(len(open), 30)] {
			m := member{ID: id, Scheduled: 1, New: 1}
			if steps[id]++; steps[id] == 1 {
				m.Scheduled = map[bool]int{false: 20, true: 8000}[id == "long"]
			} else if steps[id] == 10 {
				m.Finish = "stop"
			}
			members = append(members, m)
		}
		for len(open) > 0 && steps[open[0]] == 10 {
			open = open[1:]
		}
		list, _ := json.Marshal(members)
		fmt.Fprintf(&events, `{"type":"step","t_start":%f,"t_end":%f,"requests":%s}`+"\n", now, now+took, list)
		now += took
	}
	return events.String()
}

type reportTab struct{ *tab }

func openReport(t *testing.T, browser chromium, width int64, traces ...string) reportTab {
	t.Helper()
	file := filepath.Join(t.TempDir(), "report.html")
	runOtelllm(t, append([]string{"report", "-o", file}, traces...)...)
	p := reportTab{newTab(t, browser, width)}
	p.forbidConsole()
	p.do(chromedp.Navigate("file://" + file))
	p.await()
	return p
}

func (p reportTab) await() {
	ctx, cancel := context.WithTimeout(p.ctx, time.Minute)
	defer cancel()
	(&tab{p.t, ctx}).do(chromedp.WaitReady(chromedp.CSS("#inspector > *")))
}

func (p reportTab) search(id string) {
	p.text(`$("#search input").value = ""`)
	p.do(chromedp.SendKeys(chromedp.CSS("#search input"), id+"\r"))
}

func (p reportTab) picked() string   { return p.textOf("#inspector h3") }
func (p reportTab) timeline() string { return p.text(`$("#timeline").innerHTML`) }

func (p reportTab) expectPicked(want string) {
	p.t.Helper()
	if got := p.picked(); got != want {
		p.t.Errorf("%q is picked, want %q", got, want)
	}
}

// expectOnScreen wants the top of each element in view.
func (p reportTab) expectOnScreen(selectors ...string) {
	p.t.Helper()
	for _, selector := range selectors {
		p.holds(fmt.Sprintf(`[$(%q).getBoundingClientRect().top].every((top) => top >= -1 && top < innerHeight - 100)`, selector), "it is off the screen")
	}
}

// labels is an expression for all the text on the timeline.
const labels = `$$("#timeline text").map((e) => e.textContent)`

func (p reportTab) back() {
	before := p.text(`location.hash`)
	p.text(`void setTimeout(() => history.back())`)
	harness.Eventually(p.t, "the address goes back", func() error {
		// The browser drops a question that is asked while it navigates.
		now, err := chromedp.Run(p.ctx, chromedp.Evaluate[string](`location.hash`))
		if now == before {
			return errors.New("it is still " + now)
		}
		return err
	})
}

// TestReport shares one browser, which is slow to start.
func TestReport(t *testing.T) {
	browser := startBrowser(t)
	mixed := replayedTraces(t, recording("mixed"))
	spiked := madeEngine{requests: 400, apart: 0.02, step: 0.01, long: 400, ids: 400}.traces(t)
	lopsided := replayedTraces(t, filepath.Join("testdata", "fleet_imbalance.events.jsonl.gz"))
	for name, test := range map[string]func(*testing.T){
		"links":      func(t *testing.T) { testLinks(openReport(t, browser, desktop, spiked, mixed)) },
		"search":     func(t *testing.T) { testSearch(t, browser, mixed) },
		"culprits":   func(t *testing.T) { testCulprits(openReport(t, browser, desktop, spiked, mixed)) },
		"charts":     func(t *testing.T) { testCharts(openReport(t, browser, desktop, spiked)) },
		"phone":      func(t *testing.T) { testPhone(openReport(t, browser, phone, lopsided, spiked)) },
		"keys":       func(t *testing.T) { testKeys(openReport(t, browser, desktop, mixed)) },
		"sampled":    func(t *testing.T) { testSampled(t, browser) },
		"colours":    func(t *testing.T) { testColours(t, browser) },
		"crowd":      func(t *testing.T) { testCrowd(t, browser) },
		"comparison": func(t *testing.T) { testComparison(t, browser) },
		"hostile":    func(t *testing.T) { testHostileText(t, browser) },
		"findings":   func(t *testing.T) { testFindings(t, browser) },
		"reasons":    func(t *testing.T) { testReasonsAndLosses(t, browser) },
		"fleet":      func(t *testing.T) { testFleet(t, browser, lopsided) },
		"pods":       func(t *testing.T) { testManyPods(t, browser) },
		"bars":       func(t *testing.T) { testBars(t, browser, lopsided) },
		"victims":    func(t *testing.T) { testVictims(t, browser, lopsided) },
		"theme":      func(t *testing.T) { testTheme(openReport(t, browser, desktop, spiked)) },
		"old file":   func(t *testing.T) { testFileWithoutCauses(t, browser) },
	} {
		t.Run(name, test)
	}
}

func testLinks(p reportTab) {
	slowest := p.picked()
	p.search("r10")
	opening := p.timeline()
	for _, button := range []string{"#zoom-in", "#zoom-gap", "#zoom-run", "#zoom-in", "#zoom-out", "#zoom-gap"} {
		before := p.timeline()
		if p.click(button); p.timeline() == before {
			p.t.Errorf("%s changed nothing", button)
		}
	}
	zoomed := p.timeline()
	p.do(chromedp.Reload())
	p.await()
	p.expectPicked("r10")
	p.expect(`#fleets [aria-current="true"]`, "mixed")
	if p.timeline() != zoomed {
		p.t.Errorf("a reload of %s lost the zoom", p.text("location.hash"))
	}
	for range 6 {
		p.back()
	}
	if p.timeline() != opening {
		p.t.Error("Back did not undo the zooms")
	}
	p.back()
	p.expectPicked(slowest)

	// As when a link is pasted into a new tab, and into this one.
	address := p.text(`location.href.split("#")[0]`)
	p.do(chromedp.Navigate("about:blank"), chromedp.Navigate(address+"#request=r10"))
	p.await()
	p.expectPicked("r10")
	p.expectOnScreen("#inspector .lead", "#timeline")
	p.text(`new Promise((done) => { scrollTo(0, 0); addEventListener("hashchange", done); location.hash = "request=r11"; })`)
	p.expectOnScreen("#inspector .lead")

	p.text(`new Promise((done) => { addEventListener("hashchange", done); location.hash = "fleet=7&request=gone&zoom=x~1"; })`)
	p.expect("#matches", "No request here has the id “gone”")
	p.expectPicked("")
}

func testSearch(t *testing.T, browser chromium, mixed string) {
	p := openReport(t, browser, desktop, mixed)
	p.search("r10")
	p.search("_r7")
	p.expect("#matches", "No request here has the id “_r7”")
	p.expectPicked("r10")
	p.search("r78")
	p.expect("#matches", "5 requests match", "0_r78", "4_r78")
	p.click("#matches li:nth-child(3) a")
	p.expectPicked("2_r78")
	p.expect("#matches", "5 requests match")
	p.search("slowest")
	p.expectPicked("3_r69")

	p = openReport(t, browser, desktop, madeEngine{requests: 40, apart: 0.02, step: 0.01, ids: 20}.traces(t))
	// An engine added the suffix. The start of an id is no id.
	p.search(strings.TrimSuffix(madeID(3), "-0"))
	p.expect("#matches", "2 requests match")
	p.click("#matches li:nth-child(2) a")
	p.do(chromedp.Reload())
	p.await()
	p.expect("#inspector", madeID(3), "arrived 00:00:00.4")
	p.search(madeID(3)[:len(madeID(3))-3])
	p.expect("#matches", "No request")
}

func testCulprits(p reportTab) {
	p.click(".lists .card:nth-child(3) li a")
	victim := p.picked()
	p.expect("#inspector .lead a", "long")
	p.expect("#inspector .blame", "Culprit long")
	// The culprit is pinned in the second row under the steps.
	p.clickAt(p.pointIn("#timeline", 0.5, 112))
	p.expectPicked("long")
	p.expect("#inspector .victims a", victim)

	// Of 150 in a real recording, none has a culprit that its headline does not link
	// to, or an id in a sentence that is no link.
	p.click("#fleets a:nth-child(2)")
	p.search("r0")
	faults := p.text(`Array.from({length: 150}, () => {
		$("#timeline").dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowDown"}));
		const culprit = $("#inspector .blame a")?.innerText, id = $("#inspector h3").innerText;
		if (culprit && $("#inspector .lead a")?.innerText !== culprit) return id + " blames " + culprit;
		const bare = $$("#inspector p").flatMap((p) => [...p.childNodes]).find((n) => n.nodeType === Node.TEXT_NODE && /r\d/.test(n.data));
		return bare ? id + ": " + bare.data : "";
	}).filter(Boolean)`)
	if faults != "" {
		p.t.Error(faults)
	}
}

func testCharts(p reportTab) {
	const gaps = ".lists .card:nth-child(3) "
	p.holds(`$$("#delayed canvas, .lists canvas").length === 4 && $$("#gauges canvas").length === 3`, "a chart over time is missing")
	p.expect("#delayed .u-legend", "prefill")
	p.expect("#diagnosis", "Not healthy", "other requests' prefill")
	x, y := p.pointIn(gaps+".u-over", 0.28, 30)
	p.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
	p.expect(gaps+".u-legend", "00:00:02.", "10 ms")

	before := p.timeline()
	p.drag(gaps+".u-over", 0.1, 0.2)
	p.expect("#range", "From 00:00:00.7", "UTC")
	if list := p.textOf(gaps + "ol"); strings.Contains(list, "long") || p.timeline() == before {
		p.t.Errorf("a quiet range lists %q, or left the timeline where it was", list)
	}
	p.drag("#delayed .u-over", 0.6, 0.45)
	p.expect(gaps+"ol", "1.01 s gap", "long")
	p.drag(gaps+".u-over", 0.45, 0.6)
	p.expect("#inspector .blame", "long")
	p.holds(`$$(".plot .range").every((s) => s.offsetWidth > 10)`, "a chart does not show the range")
	p.drag("#gauges .card:last-child .u-over", 0.45, 0.6)
	p.expectOnScreen("#range", gaps+"ol", "#timeline")
	p.click("#range a")
	p.expect("#range", "The whole run")
}

func testPhone(p reportTab) {
	p.holds(`($(".engines .scroll").scrollLeft = 1000, $(".engines .scroll").scrollLeft > 100)`, "the table is not wide")
	p.holds(`$(".engines th[scope=row]").getBoundingClientRect().left >= $(".engines .scroll").getBoundingClientRect().left`, "a row has lost its name")
	p.drag(".lists .card:nth-child(3) .u-over", 0.2, 0.4)
	p.expectOnScreen(".lists .card:nth-child(3) ol")
	p.search(madeID(200))
	p.expectPicked(madeID(200))
	p.holds(`[$("#inspector .lead").getBoundingClientRect()].every((r) => r.top >= 0 && r.bottom <= innerHeight)`, "the result is off the screen")
	p.holds(`document.documentElement.scrollWidth <= innerWidth`, "the page scrolls sideways")
	p.holds(`$$("body *").every((e) => parseFloat(getComputedStyle(e).fontSize) >= 11)`, "some text is tiny")
	p.holds(`$$("canvas").every((c) => Math.abs(c.width - c.clientWidth * devicePixelRatio) <= 1)`, "a chart is scaled, and its labels with it")
}

func testKeys(p reportTab) {
	const link = ".lists .card:nth-child(2) li a"
	want := p.text(`($(%[1]q).focus(), $(%[1]q).innerText)`, link)
	p.do(chromedp.KeyEvent(kb.Enter))
	p.expectPicked(want)
	p.text(`$("#inspector .lead a, #inspector td a").focus()`)
	p.do(chromedp.KeyEvent(kb.Enter))
	p.holds(`document.activeElement === $("#inspector h3")`, "Enter on a link dropped the focus")

	start := p.picked()
	p.text(`$("#timeline").focus()`)
	if p.do(chromedp.KeyEvent(kb.ArrowDown)); p.picked() == start {
		p.t.Error("the down arrow picked no other request")
	}
	p.do(chromedp.KeyEvent(kb.ArrowUp))
	p.expectPicked(start)

	// A drag pans, and picks nothing although it begins on a request's row.
	p.click("#zoom-in")
	before := p.timeline()
	x, y := p.pointIn("#timeline", 0.5, 139)
	p.dragAt(x, x-100, y)
	if p.expectPicked(start); p.timeline() == before {
		p.t.Error("a drag did not pan the timeline")
	}
	x, y = p.pointIn("#timeline", 0.5, 60)
	p.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
	p.holds(`/^Step \d+.*, batch of \d+\n/.test($("#tip").innerText) && $("#tip").checkVisibility()`, "a step is not described")
	p.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, 1, 1))
	p.holds(`!$("#tip").checkVisibility()`, "the tip outlasts the pointer")
}

func testColours(t *testing.T, browser chromium) {
	// Every fifth step prefills, and each pixel has more than five.
	p := openReport(t, browser, desktop, madeEngine{requests: 1200, apart: 0.05, step: 0.01, ids: 1200}.traces(t))
	p.click("#zoom-run")
	p.holds(`Array.from({length: 600}, (_, i) => 100.5 + i).every((x) =>
		$("#timeline path.prefill").isPointInFill({x, y: 67}) && $("#timeline path.decode").isPointInFill({x, y: 45}))`, "a pixel shows only one of its steps")

	// The picked request is pinned at a height of 78.
	p = openReport(t, browser, desktop, replayedTraces(t, recording("preemption")))
	p.search("r0")
	resumed := 0
	for range 40 {
		p.text(`($("#timeline").dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowDown"})), $("#zoom-request").click())`)
		drawn := strings.Split(p.text(`["preempted", "recompute"].map((part) => $("#timeline path." + part).getAttribute("d").includes(" 78H"))`), ",")
		if drawn[0] != drawn[1] {
			t.Errorf("%s is drawn as preempted and as recomputing: %v", p.picked(), drawn)
		} else if drawn[0] == "true" {
			resumed++
		}
	}
	if resumed == 0 {
		t.Error("no request was preempted")
	}
	p.holds(`$("#timeline .inverse").previousSibling.matches(".badge")`, "an id is drawn over the gap's length")
}

func testSampled(t *testing.T, browser chromium) {
	engine := madeEngine{requests: 1000, apart: 0.01, step: 0.01, ids: 1000}
	figure := func(p reportTab, name string) string {
		return p.text(`$$(".figures .card").find((c) => c.innerText.startsWith(%q)).lastElementChild.innerText`, name)
	}
	numbers := func(text string) (all []float64) {
		for _, digits := range regexp.MustCompile(`[\d.]+`).FindAllString(strings.ReplaceAll(text, ",", ""), -1) {
			n, _ := strconv.ParseFloat(digits, 64)
			all = append(all, n)
		}
		return all
	}
	twin, truths := openReport(t, browser, desktop, engine.traces(t, "--slo-ttft", "1s")), map[string]float64{}
	for _, name := range []string{"Requests", "Output tokens/s"} {
		truths[name] = numbers(figure(twin, name))[0]
	}
	twin.holds(`!/[~±]/.test($(".figures").innerText) && $$("#gauges canvas").length === 3`, "the whole run is estimated")

	p := openReport(t, browser, desktop, engine.traces(t, "--slo-ttft", "1s", "--sample", "0.1", "--sample-steps", "0"))
	for name, truth := range truths {
		// The sample is not seeded, so this allows for three times the margin. A seeded
		// test of the analysis holds the margin itself to its word.
		text := figure(p, name)
		if got := numbers(text); !regexp.MustCompile(`^~\S+ ±`).MatchString(text) || math.Abs(got[0]-truth) > 3*got[1] || got[1] > truth/2 {
			t.Errorf("%s reads %q, where the truth is %v", name, text, truth)
		}
	}
	for name, want := range map[string]string{"Met the SLO": "% to 100%", "First token, p99": "–\nmedian ~"} {
		if got := figure(p, name); !strings.Contains(got, want) {
			t.Errorf("%s reads %q, want %q in it", name, got, want)
		}
	}
	p.holds(`$$("[data-fleet] :is(dd, td)").every((e) => !e.innerText.includes("~") || /±| to /.test(e.innerText))`, "an estimate has no margin")
	p.holds(`$$(".latency tr + tr td:last-child").every((e) => e.innerText.startsWith("≥"))`, "the sample's maximum passes for the run's")
	p.holds(`!$(".bars") && !$("#diagnosis").innerText.includes("~")`, "a small sample gives means or shares")
	p.expect(".note", "The input was sampled", "it has 0; the others were not sampled", "These charts are left out")
	p.holds(`$$("#gauges canvas").length === 0`, "the batch is drawn from a sample")

	p = openReport(t, browser, desktop, engine.traces(t), engine.traces(t, "--sample", "0.1"))
	p.expect(".verdicts", "A run was sampled", "noise")
	p.holds(`!/traffic differs|before/.test($(".verdicts").innerText)`, "a run differs from its sample, or that has figures without margins")

	p = openReport(t, browser, desktop, engine.traces(t, "--slo-ttft", "15ms", "--slo-e2e", "1ms", "--sample", "0"))
	if got := figure(p, "Met the SLO"); strings.Contains(got, "%") {
		t.Errorf("with only the kept requests, the SLO reads %q", got)
	}
}

func testCrowd(t *testing.T, browser chromium) {
	p := openReport(t, browser, desktop, madeEngine{requests: 917, step: 0.01, ids: 917}.traces(t))
	p.text(`new Promise((done) => { addEventListener("hashchange", done); location.hash = "zoom=0.01~0.09"; })`)
	p.holds(`["running", "30 rows", "waiting ↓", "887 rows"].every((label) => `+labels+`.includes(label))`, "the running requests have no rows of their own")
	picked := map[string]bool{}
	for row := range 20 {
		p.clickAt(p.pointIn("#timeline", 0.3, 139+15*float64(row)))
		id := p.picked()
		picked[id] = true
		p.holds(fmt.Sprintf(labels+`.some((label) => label.endsWith(%q))`, id[len(id)-10:]), "a running request has no label")
	}
	if len(picked) != 20 {
		t.Errorf("20 rows gave %d requests", len(picked))
	}
	p.text(`$("#lanes").scrollTop = 1e6`)
	p.clickAt(p.pointIn("#timeline", 0.3, 530))
	p.holds(`/\d s to the first token/.test($("#inspector").innerText)`, "the last row's request did not wait")
	p.holds(`$("#lanes").scrollTop > 10000`, "a click moved the lanes")
	if picked[p.picked()] {
		t.Error("the last of the waiting requests cannot be reached")
	}
}

func testComparison(t *testing.T, browser chromium) {
	engine := func(step float64) string {
		return madeEngine{requests: 200, apart: 0.02, step: step, ids: 200}.traces(t)
	}
	before, slower := engine(0.01), engine(0.02)
	p := openReport(t, browser, desktop, before, slower, engine(0.005), replayedTraces(t, recording("basic")))
	var judged struct{ Figures []struct{ Verdict string } }
	if err := json.Unmarshal([]byte(runOtelllm(t, "compare", "--json", before, slower)), &judged); err != nil {
		t.Fatal(err)
	}
	var want []string
	for _, f := range judged.Figures {
		want = append(want, f.Verdict)
	}
	p.expect(".verdicts:nth-child(1) .verdict", strings.Join(want, "\n"), "within noise")
	p.expect(".verdicts:nth-child(1) tr:has([data-verdict=worse])", "worst gap, p99")
	p.expect(".verdicts:nth-child(2) tr:has([data-verdict=better])", "worst gap, p99")
	p.expect(".verdicts:nth-child(3)", "The traffic differs")
}

func testHostileText(t *testing.T, browser chromium) {
	const markup, escapes = "</script><img src=x onerror=alert(1)>", `"\x1b]0;title\a\u009b2J\u202e\nline"`
	p := openReport(t, browser, desktop, replayedTraces(t, harness.Path("testdata", "hostile.events.jsonl")))
	p.expect("h1", "=<img src=x onerror=alert(2)>")
	p.expectPicked(markup)
	p.click("#inspector .lead a")
	p.do(chromedp.Reload())
	p.await()
	p.expectPicked(escapes)
	p.expect("#inspector .victims", markup)
	p.search("<img src=x>(")
	p.expect("#matches", "“<img src=x>(”")
	p.holds(`document.images.length === 0`, "the input added to the page")
}

func testFileWithoutCauses(t *testing.T, browser chromium) {
	traces := harness.Path("cmd", "otelllm", "testdata", "released", "v1.traces.jsonl")
	p := openReport(t, browser, desktop, traces)
	p.search("chat")
	p.expect("#inspector", "402 ms gap at token 2")
	p.expect("#inspector", "estimated")
}
