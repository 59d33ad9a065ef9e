package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/present/table"
	"github.com/tidemark-stream/tidemark/pipelines"
)

// A printer writes text for the user, and remembers the first error in doing so.
type printer struct {
	io.Writer
	err error
	// told has the notes that have been printed, which several reports may share.
	told []string
}

// line writes a line, and escapes any control characters that came from the data.
func (p *printer) line(format string, args ...any) {
	_, err := fmt.Fprintln(p, textfmt.Text(fmt.Sprintf(format, args...)))
	p.check(err)
}

// paragraph writes a line after an empty one.
func (p *printer) paragraph(format string, args ...any) {
	p.line("")
	p.line(format, args...)
}

func (p *printer) check(err error) {
	if p.err == nil {
		p.err = err
	}
}

// outcomes lists the counts that aren't zero, and those that are always worth knowing.
func (p *printer) outcomes(summary *folder.Summary, always ...string) {
	table := textfmt.Table{Indent: "  ", Right: func(column int) bool { return column > 0 }}
	for _, outcome := range summary.Outcomes() {
		share := textfmt.Share(outcome.Count, folder.Wanted(summary.Tally))
		if outcome.Name == "filtered" { // The shares are of the others.
			share = ""
		}
		if outcome.Count > 0 || slices.Contains(always, outcome.Name) {
			table.Add(strings.ReplaceAll(outcome.Name, "_", " "), textfmt.Number(outcome.Count), share)
		}
	}
	p.check(table.Write(p))
	p.joins(summary)
}

func (p *printer) joins(summary *folder.Summary) {
	for _, name := range slices.Sorted(maps.Keys(summary.Joins)) {
		j := summary.Joins[name]
		reached := j.Matched + j.Unmatched
		p.line("The join %s matched %s of %s (%s). Of its %s, %s came late and %s couldn't be read.", name, textfmt.Count(j.Matched, "event"),
			textfmt.Number(reached), textfmt.Share(j.Matched, reached), textfmt.Count(j.Read, "record"), textfmt.Number(j.Late), textfmt.Number(j.Rejected))
		if j.Holds {
			p.line("Its other input holds the watermark, with %s waiting.", textfmt.Count(j.Held, "event"))
		}
	}
}

func (p *printer) rejections(examples []folder.Example, counts folder.Rejections) {
	var lines []string
	for _, example := range examples {
		lines = append(lines, fmt.Sprintf("  %s %s, first at %v: %s", textfmt.Number(counts[example.Reason]), example.Reason, example.Source, example.Detail))
	}
	for i, line := range p.untold(lines) {
		if i == 0 {
			p.paragraph("Rejected:")
		}
		p.line("%s", line)
	}
}

func (p *printer) warnings(warnings []string) {
	for _, warning := range p.untold(warnings) {
		p.paragraph("Note: %s", warning)
	}
}

// untold gives the notes that it has not been given before.
func (p *printer) untold(notes []string) []string {
	notes = slices.DeleteFunc(slices.Clone(notes), func(note string) bool { return slices.Contains(p.told, note) })
	p.told = append(p.told, notes...)
	return notes
}

// A suggestion is a command to try next.
type suggestion struct {
	worthwhile bool
	purpose    string
	words      []string
}

func (p *printer) suggest(dir string, suggestions ...suggestion) {
	p.paragraph("The output is in %s. Next:", dir)
	table := textfmt.Table{Indent: "  "}
	for _, s := range suggestions {
		if s.worthwhile {
			table.Add(textfmt.Command(append([]string{"tidemark"}, s.words...)...), "# "+s.purpose)
		}
	}
	p.check(table.Write(p))
}

func (p *printer) suggestAfterWindow(dir string, summary *pipelines.Summary) {
	lacking := summary.Waiting() > 0
	p.suggest(dir,
		suggestion{true, "the results", []string{"show", dir}},
		suggestion{lacking, "what they lack", []string{"show", dir, "--late"}},
		suggestion{summary.Rejected > 0, "what couldn't be read", []string{"show", dir, "--rejected"}},
		suggestion{lacking, "fold the late events in", []string{"replay", dir}})
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

func firstFew(shown int, all int64) string {
	if int64(shown) < all {
		return fmt.Sprintf(", the first %d", shown)
	}
	return ""
}

// enoughLateness says what would have made no event late. A run can't work that out for
// sessions, because a longer wait forms different sessions, and so makes different events late.
func (p *printer) enoughLateness(timing pipelines.Timing, latestBy int64) {
	compiled, _ := plan.Of(pipelines.Settings{Timing: timing}) // The run has compiled them.
	if compiled.Sessions() && compiled.Rules.LateRule != eventtime.LateByEvent {
		p.line("  'tidemark advise --target 100%%' finds an allowed lateness that keeps them all.")
		return
	}
	p.line("  --allowed-lateness %s would have kept them all.", textfmt.Millis(compiled.Rules.AllowedLateness.Milliseconds()+latestBy))
}

func printWindowSummary(ctx context.Context, w io.Writer, dir string, report *pipelines.WindowReport, took time.Duration) error {
	p, summary := &printer{Writer: w}, report.Summary
	out, err := table.Of(dir, summary)
	if err != nil {
		return err
	}
	p.line("Read %s from %s in %s.", textfmt.Count(summary.Read, "record"), textfmt.Count(report.Files, "file"), seconds(took))
	if summary.Read == 0 {
		p.line("The input holds no events, so there are no results.")
	} else {
		p.outcomes(summary, "on_time", "late")
	}
	if len(report.FirstWindows) > 0 {
		var lines [][]byte
		for _, preview := range report.FirstWindows {
			lines = append(lines, preview.Line)
		}
		first, err := out.Preview(lines)
		if err != nil {
			return err
		}
		p.paragraph("%s%s:", textfmt.Count(summary.Windows, "result"), firstFew(len(lines), summary.Windows))
		p.check(out.CurrentOf(first, nil).WriteTable(p, "  "))
	}
	if summary.Late > 0 {
		const shown = 3
		late, err := out.Late(ctx, table.Filter{})
		if err != nil {
			return err
		}
		p.paragraph("%s%s:", textfmt.Count(summary.Late, "late event"), firstFew(shown, summary.Late))
		p.check(late.Without("replayed", "event").Limit(shown).WriteTable(p, "  "))
		p.enoughLateness(summary.Settings.Timing, report.LatestBy)
	}
	p.rejections(report.Rejections, summary.RejectedBy)
	p.warnings(summary.Warnings)
	p.suggestAfterWindow(dir, summary)
	return p.err
}
