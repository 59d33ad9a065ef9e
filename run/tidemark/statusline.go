package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/pipelines"
)

// A statusLine is rewritten in place on a terminal. In a log, it is written when its note changes and at intervals.
type statusLine struct {
	out      io.Writer
	rewrites bool

	// rows is how many rows of the terminal the last line took.
	rows     int
	note     string
	read     int64
	loggedAt time.Time
	// told holds the notes about the data that have been shown, without their numbers.
	told map[string]bool
}

var numbers = regexp.MustCompile(`\d[\d,.]*\w*`)

// tell shows each note about the data once, above the line, whichever reports have it.
func (l *statusLine) tell(prefix string, status pipelines.LiveStatus) {
	notes := slices.Clone(status.Summary.Warnings)
	for _, example := range status.Rejections() {
		notes = append(notes, fmt.Sprintf("A record was rejected as %s, at %v: %s", example.Reason, example.Source, example.Detail))
	}
	for _, note := range notes {
		if kind := numbers.ReplaceAllString(note, ""); !l.told[kind] {
			l.told[kind] = true
			l.clear()
			_, _ = fmt.Fprintln(l.out, "Note:", textfmt.Text(prefix+note)) // A log that can't be written is no reason to stop the job.
		}
	}
}

func (l *statusLine) show(status pipelines.LiveStatus) {
	l.tell("", status)
	l.write(status.Note, status.Summary.Read, status.String())
}

func (l *statusLine) write(note string, read int64, lines ...string) {
	for i := range lines {
		lines[i] = textfmt.Text(lines[i])
	}
	text := strings.Join(lines, "\n")
	if l.rewrites {
		l.clear()
		l.rows = len(lines)
		if width, _, err := term.GetSize(int(l.out.(*os.File).Fd())); err == nil && width > 0 {
			for _, line := range lines {
				l.rows += (len(line) - 1) / width
			}
		}
		_, _ = fmt.Fprintln(l.out, text)
		return
	}
	every := time.Minute
	if read != l.read {
		every = 5 * time.Second
	}
	if note != l.note || time.Since(l.loggedAt) >= every {
		l.note, l.read, l.loggedAt = note, read, time.Now()
		_, _ = fmt.Fprintln(l.out, text) // A log that can't be written is no reason to stop the job.
	}
}

func (l *statusLine) clear() {
	if l.rows > 0 {
		_, _ = fmt.Fprintf(l.out, "\x1b[%dF\x1b[J", l.rows)
		l.rows = 0
	}
}
