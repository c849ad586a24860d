package top

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mitchellh/go-wordwrap"
	"github.com/rivo/uniseg"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
)

// A view is what the screen shows, and where the user is in it.
type view struct {
	board *Board
	// summary is the board's, which takes a pass over all its requests.
	summary []line
	// trouble is why the board could not be read again.
	trouble error
	// cursor is the selected request's place, and first that of the top one on screen.
	cursor, first int
	// explained is the request that is shown in place of the list, if one is. Of its
	// explanation, scrolled lines are above the screen.
	explained *request
	scrolled  int
	// gone is true once the board no longer has the explained request.
	gone bool
}

// show takes a new board. The cursor stays on its request, if that is still open.
func (v *view) show(b *Board) {
	if v.board != nil && v.cursor < len(v.board.open) {
		if i := slices.IndexFunc(b.open, v.board.open[v.cursor].is); i >= 0 {
			v.cursor = i
		}
	}
	v.board, v.summary, v.trouble = b, b.summary(), nil
	v.cursor = clamp(v.cursor, len(b.open)-1)
	if v.explained != nil {
		all := slices.Concat(b.open, b.ended)
		i := slices.IndexFunc(all, v.explained.is)
		if v.gone = i < 0; !v.gone {
			*v.explained = all[i]
		}
	}
}

func clamp(i, most int) int { return max(min(i, most), 0) }

func (v *view) move(by int) {
	if v.explained != nil {
		v.scrolled += by
	} else {
		v.cursor = clamp(v.cursor+by, len(v.board.open)-1)
	}
}

// toggle explains the selected request, or goes back to the list.
func (v *view) toggle() {
	if v.explained != nil {
		v.explained = nil
	} else if len(v.board.open) > 0 {
		v.explained, v.scrolled, v.gone = new(v.board.open[v.cursor]), 0, false
	}
}

// page returns the lines of a screen, and its footer.
func (v *view) page(width, height int) (lines []line, footer string) {
	if v.trouble != nil {
		lines = append(lines, line{"Nothing new since " + human.Time(v.board.read) + ": " + human.Text(v.trouble.Error()), alarming})
	}
	if v.explained != nil {
		lines = wrap(append(lines, v.explanation()...), width)
		v.scrolled = clamp(v.scrolled, len(lines)-max(height, 0))
		return lines[v.scrolled:], "↑↓ scroll   Esc back   q quit"
	}
	// The requests get at least a third of the screen.
	open := v.board.open
	lines = wrap(append(lines, v.summary...), width)
	lines = lines[:clamp(len(lines), height-1-min(len(open), height/3))]
	room := max(height-len(lines)-1, 1)
	v.first = clamp(min(max(v.first, v.cursor-room+1), v.cursor), len(open)-room)
	rows := v.board.requestTable(open[v.first:min(v.first+room, len(open))])
	if len(open) == 0 {
		return append(lines, rows...), "q quit"
	}
	rows[1+v.cursor-v.first].tone = selected
	return append(lines, rows...), fmt.Sprintf("%s of %s   ↑↓ select   Enter explain   q quit", human.Count(v.cursor+1), human.Count(len(open)))
}

func (v *view) explanation() (lines []line) {
	for _, alarm := range v.board.Alarms() {
		lines = append(lines, line{alarm, alarming})
	}
	if v.gone && v.explained.Ended.IsZero() {
		lines = append(lines, line{"The request is no longer open. This is the last that was seen of it.", alarming})
	}
	for text := range strings.Lines(explain.Request(v.explained.run, v.explained.Request)) {
		lines = append(lines, line{text: strings.TrimSuffix(text, "\n")})
	}
	return lines
}

// wrap breaks the lines that are sentences. The screen's edge cuts those of tables.
func wrap(lines []line, width int) (wrapped []line) {
	for _, l := range lines {
		text := strings.TrimLeft(l.text, " ")
		if l.tone != alarming && !strings.HasSuffix(text, ".") {
			wrapped = append(wrapped, l)
			continue
		}
		indent := l.text[:len(l.text)-len(text)]
		// The wrapper counts characters, of which some take two cells.
		room := width - len(indent) - max(uniseg.StringWidth(text)-utf8.RuneCountInString(text), 0)
		for part := range strings.SplitSeq(wordwrap.WrapString(text, uint(max(room, width/2))), "\n") {
			wrapped = append(wrapped, line{indent + part, l.tone})
		}
	}
	return wrapped
}
