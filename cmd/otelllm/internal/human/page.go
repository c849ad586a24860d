package human

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/mitchellh/go-wordwrap"
	"github.com/rivo/uniseg"
)

const (
	// A page has one width everywhere, so that it can be pasted into a ticket.
	pageWidth = 100
	// maxPadding keeps one long cell from pushing the last column off every row.
	maxPadding = 48
)

// Unknown stands for a figure that is not known.
const Unknown = "–"

// A Page gathers text for a terminal, so that there is one write to check.
type Page struct{ bytes.Buffer }

// Linef adds a line as it is.
func (p *Page) Linef(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

// Sayf adds wrapped text.
func (p *Page) Sayf(format string, args ...any) { p.Paragraph("", "", fmt.Sprintf(format, args...)) }

// Paragraph wraps text, with lead before its first line and indent before the rest.
func (p *Page) Paragraph(lead, indent, text string) {
	wrapped := wordwrap.WrapString(unit.ReplaceAllString(text, "$1\u00a0$2"), uint(pageWidth-len(indent)))
	p.Linef("%s%s", lead, strings.NewReplacer("\n", "\n"+indent, "\u00a0", " ").Replace(wrapped))
}

// unit matches the space in a time, at which a line should not break.
var unit = regexp.MustCompile(`(\d) (µs|ms|s|min|h)\b`)

// Table adds indented [Columns], below a title unless that is empty. It adds nothing without rows.
func (p *Page) Table(title, sides string, rows [][]string) {
	if title != "" && len(rows) > 0 {
		p.Linef("\n%s", title)
	}
	for _, line := range Columns(sides, rows) {
		p.Linef("  %s", line)
	}
}

// More says how to see the rows that were left out of a list, if any were.
func (p *Page) More(rows int, how string) {
	if rows > 0 {
		p.Linef("  and %s more, which %s lists", Count(rows), how)
	}
}

// Lines counts the lines so far.
func (p *Page) Lines() int { return bytes.Count(p.Bytes(), []byte{'\n'}) }

// Columns aligns rows of cells. sides has an l or an r for each column, and its last
// letter stands for any further ones.
func Columns(sides string, rows [][]string) (lines []string) {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = min(max(widths[i], uniseg.StringWidth(cell)), maxPadding)
		}
	}
	for _, row := range rows {
		var line string
		for i, cell := range row {
			padding := strings.Repeat(" ", max(widths[i]-uniseg.StringWidth(cell), 0))
			if sides[min(i, len(sides)-1)] == 'r' {
				line += padding + cell + "  "
			} else {
				line += cell + padding + "  "
			}
		}
		lines = append(lines, strings.TrimRight(line, " "))
	}
	return lines
}

// Short is [Text] with its middle cut out if it is too long, since names often differ
// only at one of their ends.
func Short(s string, most int) string {
	runes := []rune(Text(s))
	if len(runes) > most {
		return string(runes[:most/2]) + "…" + string(runes[len(runes)-(most-1)/2:])
	}
	return string(runes)
}

// Progress returns a function that adds to a count and, if w is a terminal, now and then shows
// it, as in "Read 7 spans…". Any goroutine may call it. Call erase before writing to w.
func Progress(w io.Writer, verb, noun string) (add func(int), erase func()) {
	const interval, clearLine = 200 * time.Millisecond, "\r\x1b[K"
	var mu sync.Mutex
	total, last, shown, watched := 0, time.Now(), false, IsTerminal(w)
	add = func(n int) {
		mu.Lock()
		defer mu.Unlock()
		total += n
		if watched && time.Since(last) >= interval {
			fmt.Fprint(w, clearLine, verb, " ", Of(total, noun), "…")
			shown, last = true, time.Now()
		}
	}
	return add, func() {
		if shown {
			fmt.Fprint(w, clearLine)
		}
		shown = false
	}
}
