package top

import (
	"context"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/gdamore/tcell/v2"
)

const (
	pollInterval = time.Second
	// A reading costs the process too, so a slow one is followed by a longer rest.
	restFactor = 3
)

// Watch follows the board's source on the terminal, until the user quits or ctx is done.
// If the terminal cannot be drawn on, it prints the board to w.
func (b *Board) Watch(ctx context.Context, w io.Writer) error {
	screen, err := tcell.NewScreen()
	if err != nil || screen.Init() != nil {
		return b.Write(w)
	}
	defer screen.Fini()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(ctx, screen.Fini)
	go poll(ctx, screen, b)
	watch(screen, b)
	return nil
}

// poll posts each new board, or the error of reading it, as an event of the screen.
func poll(ctx context.Context, screen tcell.Screen, last *Board) {
	for took := time.Duration(0); ctx.Err() == nil; {
		time.Sleep(max(pollInterval, restFactor*took))
		began := time.Now()
		board, err := Read(ctx, last)
		event := tcell.NewEventInterrupt(err)
		if err == nil {
			last, event = board, tcell.NewEventInterrupt(board)
		}
		took = time.Since(began)
		_ = screen.PostEvent(event) // A full queue gets the next one.
	}
}

func watch(screen tcell.Screen, first *Board) {
	var v view
	v.show(first)
	for {
		width, height := screen.Size()
		draw(screen, v.page(width, height-1))
		switch event := screen.PollEvent().(type) {
		case nil, *tcell.EventError: // The screen is closed, or the terminal is gone.
			return
		case *tcell.EventResize:
			screen.Sync()
		case *tcell.EventInterrupt:
			v.trouble, _ = event.Data().(error)
			if v.trouble == nil {
				v.show(event.Data().(*Board))
			}
		case *tcell.EventKey:
			if event.Name() == "Rune[q]" || event.Key() == tcell.KeyCtrlC {
				return
			}
			v.press(event.Name(), max(height/2, 1))
		}
	}
}

// heading matches those of the tables, which are all in capitals, and that of the findings.
var heading = regexp.MustCompile(`^[A-Z/ ]+$|^FINDINGS of `)

// draw puts text in cells, where nothing that it holds can be taken for markup.
func draw(screen tcell.Screen, p page) {
	width, height := screen.Size()
	put := func(y int, text string, style tcell.Style) {
		screen.PutStrStyled(0, y, text+strings.Repeat(" ", width), style)
	}
	screen.Clear()
	for y, alarm := range p.alarms {
		put(y, alarm, tcell.StyleDefault.Bold(true).Foreground(tcell.ColorRed))
	}
	for y, line := range p.lines {
		put(len(p.alarms)+y, line, tcell.StyleDefault.Bold(heading.MatchString(line)).Reverse(y == p.selected))
	}
	put(height-1, p.footer, tcell.StyleDefault.Dim(true))
	screen.Show()
}
