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

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "save a picture of each report in this `folder`")

type chromium struct{ ctx context.Context }

// startBrowser starts a headless browser, for a test and its subtests.
func startBrowser(t *testing.T) chromium {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.WSURLReadTimeout(time.Minute))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	if err := chromedp.Do(ctx, chromedp.Navigate("about:blank")); err != nil {
		t.Fatal(err)
	}
	return chromium{ctx}
}

// A tab is a page that is open in the browser.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func newTab(t *testing.T, browser chromium, width int64) *tab {
	ctx, cancel := chromedp.NewContext(browser.ctx)
	t.Cleanup(cancel)
	p := &tab{t, ctx}
	p.do(chromedp.EmulateViewport(width, 900))
	return p
}

// forbidConsole fails the test, at its end, for anything on the page's console.
// That includes any attempt to load something, which a report's policy forbids.
func (p *tab) forbidConsole() {
	console := chromedp.Console(p.ctx)
	p.t.Cleanup(func() {
		const last = "the end of the test"
		p.text(`console.log(%q)`, last)
		for message, err := range console {
			if err != nil {
				p.t.Error(err)
			}
			if err != nil || message.Text == last {
				break
			}
			p.t.Errorf("console: %v", message)
		}
		if *screenshots != "" {
			name := fmt.Sprintf("%s-%d.png", filepath.Base(p.t.Name()), time.Now().UnixMilli())
			p.save(chromedp.FullScreenshot(100), filepath.Join(*screenshots, name))
		}
	})
}

func (p *tab) save(screenshot chromedp.Action[[]byte], path string) {
	picture, err := chromedp.Run(p.ctx, screenshot)
	if err == nil {
		err = os.WriteFile(path, picture, 0o644)
	}
	if err != nil {
		p.t.Error(err)
	}
}

func (p *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.ctx, actions...); err != nil {
		p.t.Fatal(err)
	}
}

// text evaluates an expression once the page has drawn what was asked of it. In
// the expression, $ finds an element and $$ all of them.
func (p *tab) text(format string, args ...any) string {
	p.t.Helper()
	script := `new Promise(requestAnimationFrame).then(() => {
		const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)];
		return ` + fmt.Sprintf(format, args...) + `; }).then(String)`
	text, err := chromedp.Run(p.ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
	if err != nil {
		p.t.Fatalf("%s: %v", fmt.Sprintf(format, args...), err)
	}
	return text
}

func (p *tab) textOf(selector string) string {
	p.t.Helper()
	return p.text(`$$(%q).map((e) => e.innerText).join("\n")`, selector)
}

func (p *tab) expect(selector string, wanted ...string) {
	p.t.Helper()
	got := p.textOf(selector)
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			p.t.Errorf("%s reads %q, want %q in it", selector, got, want)
		}
	}
}

func (p *tab) holds(condition, otherwise string) {
	p.t.Helper()
	if got := p.text("%s", condition); got != "true" {
		p.t.Errorf("%s: %s is %s", otherwise, condition, got)
	}
}

func (p *tab) click(selector string) {
	p.t.Helper()
	p.clickAt(p.pointIn(selector, 0.5, 8))
}

func (p *tab) clickAt(x, y float64) { p.do(chromedp.MouseClickXY(x, y)) }

// pointIn scrolls to an element, and returns the point at a share of its width and
// so many pixels below its top.
func (p *tab) pointIn(selector string, across, down float64) (x, y float64) {
	p.t.Helper()
	var width float64
	box := p.text(`($(%[1]q).scrollIntoView({block: "center"}), [$(%[1]q).getClientRects()[0]].map((r) => r.x + " " + r.y + " " + r.width))`, selector)
	if _, err := fmt.Sscan(box, &x, &y, &width); err != nil {
		p.t.Fatal(err)
	}
	return x + across*width, y + down
}

// drag moves the mouse across an element, between two shares of its width.
func (p *tab) drag(selector string, from, to float64) {
	start, y := p.pointIn(selector, from, 30)
	end, _ := p.pointIn(selector, to, 30)
	p.dragAt(start, end, y)
}

func (p *tab) dragAt(start, end, y float64) {
	p.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, start, y, chromedp.ButtonLeft, chromedp.ClickCount(1)),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, end, y, chromedp.ButtonLeft),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, end, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
}
