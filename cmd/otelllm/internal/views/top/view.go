package top

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mitchellh/go-wordwrap"
	"github.com/rivo/uniseg"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
)

// A view is where the user is in a board.
type view struct {
	board *Board
	// summary is the board's, which takes a pass over all its requests.
	summary []string
	// trouble is why the board could not be read again.
	trouble error
	// cursor is the place of the selected request, and first that of the top one on screen.
	cursor, first int
	// explained is shown in place of the list, unless it is nil. Of its explanation,
	// scrolled lines are above the screen.
	explained *request
	scrolled  int
}

// show takes a new board. The cursor stays on its request, if that is still open.
func (v *view) show(b *Board) {
	if v.board != nil && len(v.board.open) > 0 {
		selected := v.board.open[v.cursor].Identity()
		if i := slices.IndexFunc(b.open, func(r request) bool { return r.Identity() == selected }); i >= 0 {
			v.cursor = i
		}
	}
	v.board, v.summary, v.trouble, v.cursor = b, b.summary(), nil, clamp(v.cursor, len(b.open)-1)
}

func clamp(i, most int) int { return max(min(i, most), 0) }

// press acts on a key, by tcell's name for it.
func (v *view) press(key string, page int) {
	by := map[string]int{"Up": -1, "Rune[k]": -1, "Down": 1, "Rune[j]": 1, "PgUp": -page, "PgDn": page, "Home": -math.MaxInt32, "End": math.MaxInt32}[key]
	switch {
	case v.explained != nil && slices.Contains([]string{"Enter", "Esc", "Left"}, key):
		v.explained = nil
	case v.explained != nil:
		v.scrolled += by
	case key == "Enter" && len(v.board.open) > 0:
		v.explained, v.scrolled = new(v.board.open[v.cursor]), 0
	default:
		v.cursor = clamp(v.cursor+by, len(v.board.open)-1)
	}
}

// A page is one screen: its alarms, the lines below them, of which one may be selected, and its footer.
type page struct {
	alarms, lines []string
	selected      int
	footer        string
}

func (v *view) page(width, height int) page {
	alarms := slices.Clip(v.board.Alarms)
	if v.trouble != nil {
		alarms = append(alarms, human.Sprintf("Nothing new since %v: %v.", v.board.read, v.trouble))
	}
	if v.explained != nil {
		r, found := v.board.find(*v.explained)
		if !found && r.Ended.IsZero() {
			alarms = append(alarms, "The request is no longer open. This is the last that was seen of it.")
		}
		alarms, *v.explained = wrap(alarms, width), r
		lines := wrap(strings.Split(explain.Request(r.run, r.Request), "\n"), width)
		v.scrolled = clamp(v.scrolled, min(len(alarms)+len(lines)-height, len(lines)))
		return page{alarms, lines[v.scrolled:], -1, "↑↓ scroll   Esc back   q quit"}
	}
	// The requests get at least a third of the screen.
	alarms = wrap(alarms, width)
	open, room := v.board.open, height-len(alarms)-1
	lines := wrap(append([]string{v.board.title()}, v.summary...), width)
	lines = lines[:clamp(len(lines), room-min(len(open), height/3))]
	room = max(room-len(lines), 1)
	v.first = clamp(min(max(v.first, v.cursor-room+1), v.cursor), len(open)-room)
	rows := v.board.requestTable(open[v.first:min(v.first+room, len(open))])
	footer := human.Sprintf("%v of %v   ↑↓ select   Enter explain   q quit", min(v.cursor+1, len(open)), len(open))
	return page{alarms, append(lines, rows...), len(lines) + 1 + v.cursor - v.first, footer}
}

// wrap breaks the lines that are sentences. The screen's edge cuts those of tables.
func wrap(lines []string, width int) (wrapped []string) {
	for _, line := range lines {
		if strings.HasSuffix(line, ".") {
			indent := line[:len(line)-len(strings.TrimLeft(line, " "))]
			// The wrapper counts characters, of which some take two cells.
			room := width - len(indent) - max(uniseg.StringWidth(line)-utf8.RuneCountInString(line), 0)
			line = strings.ReplaceAll(wordwrap.WrapString(line, uint(max(room, width/2))), "\n", "\n"+indent)
		}
		wrapped = append(wrapped, strings.Split(line, "\n")...)
	}
	return wrapped
}
