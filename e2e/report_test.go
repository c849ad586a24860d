package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

var screenshots = flag.String("screenshots", "", "save a picture of each report in this `folder`")

// A reportPage is a report that is open in a headless browser.
type reportPage struct {
	t   *testing.T
	ctx context.Context
}

func reportTraces(t *testing.T, events string, flags ...string) string {
	t.Helper()
	name, _, _ := strings.Cut(filepath.Base(events), ".")
	traces := filepath.Join(t.TempDir(), name+".jsonl")
	args := append([]string{"replay", harness.Path("testdata", events), "--traces-out", traces}, flags...)
	harness.Run(t, harness.Command(harness.Build(t, "cmd/otelllm"), nil, args...))
	return traces
}

// openReport fails the test, at its end, for anything on the page's console.
// That includes any attempt to load something, which the page's policy forbids.
func openReport(t *testing.T, traces ...string) *reportPage {
	t.Helper()
	file := filepath.Join(t.TempDir(), "report.html")
	harness.Run(t, harness.Command(harness.Build(t, "cmd/otelllm"), nil, append([]string{"report", "-o", file}, traces...)...))

	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, chromedp.DefaultExecAllocatorOptions[:]...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	p := &reportPage{t, ctx}
	console := chromedp.Console(ctx)
	p.do(chromedp.EmulateViewport(1440, 1000), chromedp.Navigate("file://"+file))
	t.Cleanup(func() {
		const last = "the end of the test"
		p.text(fmt.Sprintf(`console.log(%q)`, last))
		for message, err := range console {
			if err != nil {
				t.Error(err)
			}
			if err != nil || message.Text == last {
				break
			}
			t.Errorf("console: %v", message)
		}
		p.saveScreenshot()
	})
	p.do(chromedp.WaitVisible(chromedp.CSS("#inspector h3")))
	return p
}

func (p *reportPage) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.ctx, actions...); err != nil {
		p.t.Fatal(err)
	}
}

// text evaluates an expression once the page has drawn what was asked of it.
func (p *reportPage) text(expression string) string {
	p.t.Helper()
	script := `new Promise(requestAnimationFrame).then(() => String(` + expression + `))`
	text, err := chromedp.Run(p.ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
	if err != nil {
		p.t.Fatal(err)
	}
	return text
}

func (p *reportPage) textOf(selector string) string {
	p.t.Helper()
	return p.text(fmt.Sprintf(`document.querySelector(%q).innerText`, selector))
}

func (p *reportPage) expect(selector, want string) {
	p.t.Helper()
	if got := p.textOf(selector); !strings.Contains(got, want) {
		p.t.Errorf("%s reads %q, want %q in it", selector, got, want)
	}
}

func (p *reportPage) click(selector string) { p.do(chromedp.Click(chromedp.CSS(selector))) }

func (p *reportPage) search(id string) {
	p.text(`document.querySelector("#search input").value = ""`)
	p.do(chromedp.SendKeys(chromedp.CSS("#search input"), id+"\r"))
}

func (p *reportPage) timeline() string {
	return p.text(`document.getElementById("timeline").toDataURL()`)
}

// clickTimeline takes x as a share of the width, and y in pixels.
func (p *reportPage) clickTimeline(x, y float64) {
	var left, top, width float64
	box := p.text(`(({x, y, width}) => [x, y, width].join(" "))(document.getElementById("timeline").getBoundingClientRect())`)
	if _, err := fmt.Sscan(box, &left, &top, &width); err != nil {
		p.t.Fatal(err)
	}
	p.do(chromedp.MouseClickXY(left+x*width, top+y))
}

func (p *reportPage) saveScreenshot() {
	if *screenshots == "" {
		return
	}
	picture, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, p.t.Name()+".png"), picture, 0o644)
	}
	if err != nil {
		p.t.Error(err)
	}
}

func TestReportExplainsWhatIsPicked(t *testing.T) {
	p := openReport(t, reportTraces(t, "recordings/mixed.events.jsonl.gz"))
	p.expect("#inspector h3", "3_r69")
	if got := p.text(`document.querySelectorAll("svg .line").length`); got != "10" {
		t.Errorf("the charts have %s lines, want 6 of latency and 4 over time", got)
	}

	opening := p.timeline()
	for _, button := range []string{"#zoom-in", "#zoom-gap", "#zoom-out", "#zoom-run"} {
		before := p.timeline()
		if p.click(button); p.timeline() == before {
			t.Errorf("%s changed nothing", button)
		}
	}
	if p.click("#zoom-request"); p.timeline() != opening {
		t.Error("zooming to the request did not bring back the opening view")
	}

	companion := p.textOf(".companions button")
	p.click(".companions button")
	p.expect("#inspector h3", companion)
	p.search("2_r78")
	p.expect("#inspector", "Preempted once")
	p.click(".lists .card:nth-child(3) button")
	p.expect("#inspector .lead", "step 15 stalled")
}

func TestReportKeepsHostileTextAsText(t *testing.T) {
	p := openReport(t, reportTraces(t, "hostile.events.jsonl"))
	const culprit = `"\x1b]0;title\a\u009b2J\u202e\nline"`
	p.expect("h1", "=<img src=x onerror=alert(2)>")
	p.expect("#inspector h3", "</script><img src=x onerror=alert(1)>")
	p.expect("#inspector .lead", "412 ms gap at token 2: step 2 also prefilled 7,900 tokens for request "+culprit)
	p.expect("#inspector", "3 requests here shared its 3 steps")
	// The culprit is pinned in the second row under the steps.
	p.clickTimeline(0.5, 138)
	p.expect("#inspector h3", culprit)
	if got := p.text(`document.images.length`); got != "0" {
		t.Errorf("the input added %s elements to the page", got)
	}
}

func TestReportComparesRuns(t *testing.T) {
	p := openReport(t,
		reportTraces(t, "recordings/basic.events.jsonl.gz", "--slo-ttft", "500ms"),
		reportTraces(t, "recordings/preemption.events.jsonl.gz", "--sample", "0.5", "--sample-steps", "0"),
		reportTraces(t, "recordings/chunked_prefill.events.jsonl.gz"))
	p.expect(".comparison", "tiny-llama · preemption")
	p.expect(".note", "The input was sampled")
	p.click(`[data-run="1"]`)
	p.expect("#inspector", "sampled 1 in 2")
	p.click(`[data-run="2"]`)
	p.expect("#inspector h3", "r47")
	p.expect("[data-lists]:not([hidden])", "Took 20.9 s")
}
