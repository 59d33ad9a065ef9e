// Package textfmt writes figures and users' text for a terminal.
package textfmt

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/rivo/uniseg"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// Text escapes what a terminal would obey, and what would reorder or break a line.
func Text(text string) string {
	unsafe := func(r rune) bool {
		return r == utf8.RuneError || unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
	}
	if !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if unsafe(r) {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// Shorten cuts text to most characters.
func Shorten(text string, most int) string {
	if utf8.RuneCountInString(text) <= most {
		return text
	}
	return string([]rune(text)[:most-1]) + "…"
}

// Number writes 1234567 as 1,234,567.
func Number[N ~int | ~int64](n N) string { return humanize.Comma(int64(n)) }

// Count writes a number and a noun that takes an s in the plural.
func Count[N ~int | ~int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Share writes part of whole as a percentage that is 0% or 100% only if it truly is.
func Share(part, whole int64) string {
	switch percent := 100 * float64(part) / float64(max(whole, 1)); {
	case part == 0:
		return "0%"
	case part == whole:
		return "100%"
	case percent < 0.01:
		return "<0.01%"
	case percent > 99.99 && part < whole:
		return ">99.99%"
	default:
		return fmt.Sprintf("%.2f%%", percent)
	}
}

// Millis writes a length of time as a flag takes it.
func Millis(ms int64) string {
	if ms >= eventtime.Unlimited.Milliseconds() {
		return timetext.FormatDuration(eventtime.Unlimited)
	}
	return timetext.FormatDuration(time.Duration(ms) * time.Millisecond)
}

// A Table lines up columns. It escapes its cells.
type Table struct {
	// Right says which columns are set to the right.
	Right  func(column int) bool
	Indent string
	rows   [][]string
	widths []int
}

// Add appends a row.
func (t *Table) Add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if row[i] = Text(cell); i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], width(row[i]))
	}
	t.rows = append(t.rows, row)
}

func width(text string) int {
	if utf8.RuneCountInString(text) == len(text) {
		return len(text)
	}
	return uniseg.StringWidth(text)
}

// Len is the number of rows that are yet to be written.
func (t *Table) Len() int { return len(t.rows) }

// Write writes the rows that were added since the last Write.
func (t *Table) Write(w io.Writer) error {
	var line strings.Builder
	for _, row := range t.rows {
		line.Reset()
		for i, cell := range row {
			padding := strings.Repeat(" ", t.widths[i]-width(cell))
			if t.Right != nil && t.Right(i) {
				line.WriteString(padding + cell + "  ")
			} else {
				line.WriteString(cell + padding + "  ")
			}
		}
		if _, err := fmt.Fprintln(w, t.Indent+strings.TrimRight(line.String(), " ")); err != nil {
			return err
		}
	}
	t.rows = t.rows[:0]
	return nil
}
