package main

import (
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/pipelines"
)

// A runLog tells of a run in a status line for each report, and says other news once.
type runLog struct {
	line     *statusLine
	names    []string
	statuses map[string]pipelines.LiveStatus
	// synced has the reports whose tables have been written since the database was last away.
	synced map[string]bool
	away   bool
	// trouble has the alarm that stands for each report's table.
	trouble map[string]string
}

func newRunLog(p *printer, job *jobFile) *runLog {
	l := &runLog{line: &statusLine{out: p, told: map[string]bool{}}, statuses: map[string]pipelines.LiveStatus{}, synced: map[string]bool{}, trouble: map[string]string{}}
	l.line.out, l.line.rewrites = p.Writer, isTerminal(p.Writer) && !slices.ContainsFunc(job.Reports, func(r pipelines.Report) bool { return r.Print || r.Runner.Verbose })
	for _, r := range job.Reports {
		l.names = append(l.names, r.Name)
	}
	job.Status = l.show
	job.Changed = func(report, sentence string) { p.line("%s: %s", report, asSettings(sentence)) }
	job.Synced = func(report string, sent pipelines.SyncReport) {
		if !l.synced[report] || sent.Created || sent.Replaced || sent.Added != "" {
			l.line.clear()
			p.synced(sent)
		}
		l.synced[report], l.trouble[report], l.away = true, "", false
	}
	job.Unavailable = func(report string, err error) {
		cause, away := inOneLine(err), !onlyOfTables(err)
		switch {
		case away && job.DryRun:
			p.line("The database is away, so its tables are not checked: %s", cause)
		case away && !l.away:
			l.line.clear()
			p.line("Waiting for the database, while the job goes on: %s", cause)
		case !away && l.trouble[report] != cause:
			l.line.clear()
			p.line("%s: Alarm, while the job goes on: %s", report, cause)
			l.trouble[report] = cause
		}
		l.synced[report], l.away = false, away
	}
	return l
}

func (l *runLog) show(report string, status pipelines.LiveStatus) {
	l.line.tell(report+": ", status)
	l.statuses[report] = status
	if report != l.names[0] || len(l.statuses) < len(l.names) {
		return
	}
	var (
		lines, notes []string
		read         int64
	)
	for _, name := range l.names {
		s := l.statuses[name]
		if slices.Contains(notes, s.Note) {
			s.Note = ""
		}
		lines, notes, read = append(lines, name+": "+s.String()), append(notes, s.Note), read+s.Summary.Read
	}
	l.line.write(strings.Join(notes, "; "), read, lines...)
}
