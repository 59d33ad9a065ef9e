package main

import (
	"context"
	"time"

	"github.com/tidemark-stream/tidemark/internal/advice/nowcast"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/input/demo"
	"github.com/tidemark-stream/tidemark/internal/present/report"
	"github.com/tidemark-stream/tidemark/pipelines"
)

// demoDip is the moment of the evening rush at which the demo estimates, and demoDipWindows how many windows it shows.
const demoDip, demoDipWindows = 17*time.Hour + 30*time.Minute, 5

// estimate shows the last windows as they stood at demoDip, beside what they turned out to be.
func (d *demoCommand) estimate(ctx context.Context, p *printer, events []demo.Event) error {
	job := pipelines.EstimateJob{Inputs: []string{d.path(demo.EventsFile)}, Settings: demoSettings()}
	job.Settings.Now = pipelines.InstantOf(demo.Midnight.Add(demoDip))
	result, err := pipelines.Estimate(ctx, job)
	if err != nil {
		return err
	}
	page, err := report.OfEstimate(result, report.Subject{Inputs: []string{"a simulated day"}, Settings: job.Settings})
	if err != nil {
		return err
	}
	final := map[int64]int{}
	for _, e := range events {
		final[e.Time.Truncate(time.Minute).UnixMilli()]++
	}
	p.paragraph("At %s, as commuters end their day, the last minutes seem to dip. The estimate, drawn in %s:", clockOf(result.Now), d.path("estimate.html"))
	table := textfmt.Table{Indent: "  ", Right: func(column int) bool { return column > 0 }}
	table.Add("minute", "so far", "expected", "90% interval", "turned out")
	for _, row := range result.Totals[max(0, len(result.Totals)-demoDipWindows):] {
		v := row.Values[0]
		table.Add(clockOf(row.Window.Start), nowcast.Figure(v.SoFar, true), nowcast.Figure(v.Expected, true),
			v.Interval(true), textfmt.Number(final[row.Window.Start]))
	}
	p.check(table.Write(p))
	return reportFile(d.path("estimate.html")).write(ctx, page)
}

func clockOf(t int64) string { return time.UnixMilli(t).UTC().Format("15:04") }
