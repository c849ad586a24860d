package workload

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

var azureColumns = [...]string{"TIMESTAMP", "ContextTokens", "GeneratedTokens"}

// Only spellings that cannot confuse day and month. Each takes a fraction of a second too.
var dateLayouts = []string{
	time.DateTime, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05", time.RFC3339,
	"2006/01/02 15:04:05", "2.1.2006 15:04:05", "2 Jan 2006 15:04:05",
}

// maxSpan keeps differences between arrivals far from overflow.
const maxSpan = 100 * 365 * 24 * time.Hour

// azureTable reads the rows below one header.
type azureTable struct {
	separator rune
	column    [len(azureColumns)]int // where each of azureColumns is
	origin    time.Time              // the first row's
}

// azureFormat returns nil unless line is the header of Azure's table.
func azureFormat(line []byte) (format, error) {
	for _, separator := range ",;\t" {
		table := azureTable{separator: separator}
		names, _ := table.split(line) // a title need not be valid CSV
		var missing []string
		for i, want := range azureColumns {
			table.column[i] = slices.IndexFunc(names, func(name string) bool {
				return strings.EqualFold(strings.NewReplacer(" ", "", "_", "").Replace(name), want)
			})
			if table.column[i] < 0 {
				missing = append(missing, want)
			}
		}
		switch len(missing) {
		case 0:
			return table.parse, nil
		case 1:
			return nil, fmt.Errorf("the header has no column %s", missing[0])
		}
	}
	return nil, nil
}

func (t *azureTable) split(line []byte) ([]string, error) {
	reader := csv.NewReader(bytes.NewReader(line))
	reader.Comma = t.separator
	reader.TrimLeadingSpace = t.separator != '\t' // or it would swallow empty fields
	return reader.Read()
}

func (t *azureTable) parse(line []byte) (Request, error) {
	fields, err := t.split(line)
	if parseErr, ok := errors.AsType[*csv.ParseError](err); ok {
		return Request{}, parseErr.Err // its line number is always 1
	}
	var cell [len(azureColumns)]string
	for i, column := range t.column {
		if column >= len(fields) {
			return Request{}, fmt.Errorf("the row %.40q has no %s", line, azureColumns[i])
		}
		cell[i] = strings.TrimSpace(fields[column])
	}
	arrival, arrivalErr := t.arrival(cell[0])
	prompt, promptErr := tokenCount(azureColumns[1], cell[1])
	output, outputErr := tokenCount(azureColumns[2], cell[2])
	return Request{Arrival: arrival, PromptTokens: prompt, OutputTokens: output}, cmp.Or(arrivalErr, promptErr, outputErr)
}

func (t *azureTable) arrival(text string) (time.Duration, error) {
	for _, layout := range dateLayouts {
		at, err := time.Parse(layout, text)
		if err != nil {
			continue
		}
		if t.origin.IsZero() {
			t.origin = at
		}
		if since := at.Sub(t.origin); since.Abs() <= maxSpan {
			return since, nil
		}
		return 0, fmt.Errorf("TIMESTAMP %q is over a century from the first row's", text)
	}
	return 0, fmt.Errorf("TIMESTAMP is %.40q; want a date and time with the year first, such as 2024-01-31 18:15:46.68", text)
}
