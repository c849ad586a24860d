package top

import (
	"context"
	"io"
	"math"
	"strings"
	"time"

	"github.com/gdamore/tcell/v2"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/process"
)

const (
	pollInterval = time.Second
	// A reading costs the process too, so a slow one is followed by a longer rest.
	restFactor = 3
)

var styles = [...]tcell.Style{
	plain:    tcell.StyleDefault,
	heading:  tcell.StyleDefault.Bold(true),
	alarming: tcell.StyleDefault.Bold(true).Foreground(tcell.ColorRed),
	selected: tcell.StyleDefault.Reverse(true),
}

// Watch follows a process on the terminal, from a first board on, until the user
// quits or ctx is done. If the terminal cannot be drawn on, it prints the board to w.
func Watch(ctx context.Context, p *process.Process, first *Board, w io.Writer) error {
	screen, err := tcell.NewScreen()
	if err != nil || screen.Init() != nil {
		return first.Write(w)
	}
	defer screen.Fini()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	readings := make(chan reading)
	go poll(ctx, p, first, readings)
	watch(ctx, screen, first, readings)
	return nil
}

type reading struct {
	board *Board
	err   error
}

func poll(ctx context.Context, p *process.Process, last *Board, readings chan<- reading) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(pollInterval, restFactor*last.took)):
		}
		board, err := Read(ctx, p, last)
		if err == nil {
			last = board
		}
		select {
		case <-ctx.Done():
		case readings <- reading{board, err}:
		}
	}
}

func watch(ctx context.Context, screen tcell.Screen, first *Board, readings <-chan reading) {
	events := make(chan tcell.Event)
	go screen.ChannelEvents(events, ctx.Done())
	var v view
	v.show(first)
	for {
		draw(screen, &v)
		select {
		case r := <-readings:
			if v.trouble = r.err; r.err == nil {
				v.show(r.board)
			}
		case event := <-events:
			switch event := event.(type) {
			case nil, *tcell.EventError: // ctx is done, or the terminal is gone
				return
			case *tcell.EventResize:
				screen.Sync()
			case *tcell.EventKey:
				if _, height := screen.Size(); !press(&v, event, max(height/2, 1)) {
					return
				}
			}
		}
	}
}

// press acts on a key, and reports whether to go on.
func press(v *view, key *tcell.EventKey, page int) bool {
	switch name := key.Name(); name {
	case "Rune[q]", "Ctrl+C":
		return false
	case "Enter":
		v.toggle()
	case "Esc", "Left":
		v.explained = nil
	default:
		v.move(map[string]int{
			"Up": -1, "Rune[k]": -1, "Down": 1, "Rune[j]": 1, "PgUp": -page, "PgDn": page, "Home": -math.MaxInt32, "End": math.MaxInt32,
		}[name])
	}
	return true
}

// draw puts text in cells, where nothing that it holds can be taken for markup.
func draw(screen tcell.Screen, v *view) {
	width, height := screen.Size()
	lines, footer := v.page(width, height-1)
	screen.Clear()
	for y, l := range lines[:clamp(len(lines), height-1)] {
		screen.PutStrStyled(0, y, l.text+strings.Repeat(" ", width), styles[l.tone])
	}
	screen.PutStrStyled(0, height-1, footer, tcell.StyleDefault.Dim(true))
	screen.Show()
}
