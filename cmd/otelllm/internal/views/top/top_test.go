package top

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gdamore/tcell/v2"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/process"
	"github.com/otelllm/otelllm-go/internal/testkit/golden"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/recorder"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

const hostile = "\x1b[2J\u009b\u202e\n日本"

type bench struct {
	*rig.Rig
	requests []*otelllm.Request
	read     func() *Board
}

func newBench(t *testing.T) *bench {
	rec := recorder.New(recorder.Options{})
	server := httptest.NewServer(rec)
	t.Cleanup(server.Close)
	g := rig.NewEngine(t, otelllm.EngineInfo{Model: "m", MaxSequences: 2}, setup.WithEngineOptions(rec.EngineOption()))
	return &bench{Rig: g, read: func() *Board {
		p, err := process.At(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		board, err := Read(t.Context(), &Board{Source: p, Name: "http://engine"})
		if err != nil {
			t.Fatal(err)
		}
		board.read = rig.Time(0)
		return board
	}}
}

// crowd has two requests decode for 10 s at 50 steps a second, while the others wait.
func (b *bench) crowd(size int) *bench {
	for i := range size {
		info := otelllm.RequestInfo{ID: fmt.Sprint("r", i), Tenant: []string{"acme", "acme", "globex", hostile}[i%4], PromptTokens: 1}
		if i == 3 {
			info.ID = hostile
		}
		b.requests = append(b.requests, b.Start(info, float64(i)*1e-6))
		b.requests[i].Queued()
	}
	for i := 1; i < 500; i++ {
		b.Decode(float64(i)/50, float64(i+1)/50, b.requests[:2]...)
	}
	b.Engine.KVUsage(0.4)
	return b
}

func printed(t *testing.T, b *Board) string {
	var text strings.Builder
	if err := errors.Join(b.Write(&text), b.WriteJSON(&text)); err != nil {
		t.Fatal(err)
	}
	if strings.ContainsFunc(text.String(), func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }) {
		t.Errorf("a terminal would obey some of %q", &text)
	}
	return text.String()
}

func TestPrinted(t *testing.T) {
	b := newBench(t).crowd(5)
	busy := printed(t, b.read())
	b.Set(40)
	b.Engine.Evidence(otelllm.Evidence{Start: rig.Time(10), End: rig.Time(40), Reason: "stack", Where: "sleep (worker.py:12) < " + hostile})
	b.Engine.Tick()
	golden.Check(t, "testdata/busy_then_frozen.txt", busy+"\n"+printed(t, b.read()))
}

func TestWithoutSteps(t *testing.T) {
	b := newBench(t)
	b.Set(60)
	if text := printed(t, b.read()); !strings.Contains(text, "No request is open") || strings.Contains(text, "stopped") {
		t.Errorf("an idle engine gives:\n%s", text)
	}
	r := b.Queue("r", 1, 60)
	for i := range 201 {
		r.Output(1, b.At(60+float64(i)/20))
	}
	if text := printed(t, b.read()); !regexp.MustCompile(`~20(\.1)? +– +– +– +– +–\n`).MatchString(text) || strings.Contains(text, "stopped") {
		t.Errorf("20 tokens a second give:\n%s", text)
	}
	b.Set(80)
	b.Engine.Tick()
	if text := printed(t, b.read()); !strings.Contains(text, "no step and no output for 10 s, with 1 running and 0 waiting") {
		t.Errorf("a silent engine gives:\n%s", text)
	}
}

func TestARequestWithItsOutcomeHoldsNoSlot(t *testing.T) {
	b := newBench(t).crowd(3)
	b.Step(10, 10.02, func(s otelllm.Step) { s.Finish(b.requests[0], otelllm.Stop) })
	b.Decode(10.02, 10.04, b.requests[1:]...)
	if text := printed(t, b.read()); !regexp.MustCompile(`(?s) 2/2 +1 .* waiting +frontend +499 +acme +r0\n`).MatchString(text) {
		t.Errorf("want two that run, and r0 to wait for the frontend, in:\n%s", text)
	}
}

func TestTheTenantThatIsBlamedMostIsShown(t *testing.T) {
	for _, others := range []int{1, maxTenants + 2} {
		all := &analysis.Group{Stats: new(analysis.Stats)}
		all.Members = []*spans.Request{{Tenant: "gone", Outcome: spans.Stop, Ended: rig.Time(0), Export: spans.Export{Weight: 1}, DelayCaused: spans.Known(time.Duration(others) * time.Second)}}
		for i := range others {
			all.Members = append(all.Members, &spans.Request{Tenant: fmt.Sprint("t", i)})
		}
		all.AddRequest(all.Members[0])
		all.Runs = []*analysis.Run{{Requests: all.Members}}
		table := fmt.Sprint(tenantTable(all))
		if !regexp.MustCompile(fmt.Sprintf(`gone +0 +0 +– +%d s`, others)).MatchString(table) {
			t.Errorf("beside %d others, the table is %s", others, table)
		}
	}
}

func TestTheBusiestTenantsAreShownAndRequestsOfNone(t *testing.T) {
	var requests []*spans.Request
	for i := range maxTenants {
		requests = append(requests, &spans.Request{Tenant: fmt.Sprint("t", i), Outcome: spans.Stop, Ended: rig.Time(0), Export: spans.Export{Weight: 1}, DelayCaused: spans.Known(time.Second)})
	}
	all := &analysis.Group{Stats: new(analysis.Stats), Members: append(requests, &spans.Request{Tenant: "starved"}, &spans.Request{})}
	all.AddRequest(requests[0])
	all.Runs = []*analysis.Run{{Requests: all.Members}}
	if table := strings.Join(tenantTable(all), "\n"); !strings.Contains(table, "\nstarved ") || !strings.Contains(table, "\n– ") {
		t.Errorf("the table is:\n%s", table)
	}
}

func TestHeadingsAreBold(t *testing.T) {
	var v view
	v.show(newBench(t).crowd(10).read())
	screen := tcell.NewSimulationScreen("UTF-8")
	if err := screen.Init(); err != nil {
		t.Fatal(err)
	}
	defer screen.Fini()
	p := v.page(80, 24)
	draw(screen, p)
	var bold []string
	for y, line := range p.lines {
		if _, style, _ := screen.Get(0, y); style == tcell.StyleDefault.Bold(true) {
			bold = append(bold, strings.Fields(line)[0])
		}
	}
	if want := []string{"ENGINE", "FINDINGS", "TENANT", "AGE"}; !slices.Equal(bold, want) {
		t.Errorf("bold are %v, want %v", bold, want)
	}
}

func TestTheScreen(t *testing.T) {
	b := newBench(t).crowd(100)
	var v view
	v.show(b.read())
	key := func(k tcell.Key) { v.press(tcell.NewEventKey(k, 0, 0).Name(), 10) }
	selected := func(p page) []string { return p.lines[p.selected:min(p.selected+1, 24-len(p.alarms))] }
	plain := func(p page) []string { return p.lines[:min(len(p.lines), 24)] }
	alarming := func(p page) []string { return p.alarms }
	want := func(part func(page) []string, text string) {
		t.Helper()
		if p := v.page(80, 24); !strings.Contains(strings.Join(part(p), "\n"), text) {
			t.Errorf("%q is not in %q of %v", text, part(p), p)
		}
	}
	want(selected, " r0")
	key(tcell.KeyEnd)
	want(selected, " r99")
	last := v.page(80, 24)
	key(tcell.KeyUp)
	if p := v.page(80, 24); len(last.lines) != 24 || !slices.Equal(p.lines, last.lines) {
		t.Errorf("the list does not scroll to fill the screen: %v, then %v", last, p)
	}
	key(tcell.KeyDown)
	key(tcell.KeyPgUp)
	key(tcell.KeyDown)
	b.requests[5].Abort()
	v.show(b.read())
	want(selected, " r90")

	key(tcell.KeyEnter)
	want(plain, "It is waiting")
	if got := wrap([]string{"  one two three."}, 12); !slices.Equal(got, []string{"  one two", "  three."}) {
		t.Errorf("a sentence loses its indent: %q", got)
	}
	b.requests[90].Abort()
	v.show(b.read())
	want(plain, "Aborted after")
	key(tcell.KeyEscape)
	key(tcell.KeyEnter)
	b.requests[91].Abort()
	b.Set(100)
	v.show(b.read())
	want(alarming, "no longer open")
	key(tcell.KeyEscape)
	v.trouble = errors.New("it is down")
	want(alarming, "it is down")
}

func TestWatchDrawsAtAnySizeUntilTheUserQuits(t *testing.T) {
	board := newBench(t).crowd(10).read()
	for _, size := range [][2]int{{0, 0}, {1, 1}, {5, 3}, {80, 24}} {
		screen := tcell.NewSimulationScreen("UTF-8")
		if err := screen.Init(); err != nil {
			t.Fatal(err)
		}
		screen.SetSize(size[0], size[1])
		for _, k := range []tcell.Key{tcell.KeyEnd, tcell.KeyEnter, tcell.KeyEnd, tcell.KeyHome} {
			screen.InjectKey(k, 0, 0)
		}
		screen.InjectKey(tcell.KeyRune, 'q', 0)
		watch(screen, board)
		cells, width, _ := screen.GetContents()
		var first []rune
		for _, cell := range cells[:width] {
			first = append(first, cell.Runes...)
		}
		screen.Fini()
		const title = "Request r9 on m"
		if want := title[:min(len(title), width)]; size[1] > 1 && strings.TrimSpace(string(first)) != strings.TrimSpace(want) {
			t.Errorf("at %v, the first line is %q", size, string(first))
		}
	}
}
