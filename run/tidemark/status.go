package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/pipelines"
)

type statusCommand struct {
	json               asJSON
	limits             statusLimits
	verify, acceptLoss bool
}

func newStatus() *cobra.Command {
	var s statusCommand
	command := &cobra.Command{
		Use:   "status DIR|JOB.yaml [REPORT]",
		Short: "Say how an output folder or a whole job stands, and raise an alarm past a limit",
		Long: `Status says when a folder was last committed, how far it has come, what became of
its records, and what its results still lack. Past a limit it exits with 3. Unlike
a run's own alarm, --max-late here stays raised until a replay adds the events, or for
expired ones until --accept-loss. If a stored file is gone or damaged, it exits with 1.`,
		Example: `  tidemark status out
  tidemark status out --max-age 2h --max-late 0.1% --json`,
		Args: folderOrJob,
		RunE: s.run,
	}
	flags := command.Flags()
	s.json.addFlag(flags, "the status")
	s.limits.addTimeFlags(flags)
	s.limits.addFlags(flags)
	flags.Lookup("max-late").Usage = "exit with 3 if more than a `SHARE` (1%) or a count is missing from the results"
	flags.BoolVar(&s.limits.strict, "strict", false, "exit with 3 while the records of a live job lack a field that it names")
	flags.BoolVar(&s.verify, "verify", false, "read every stored file, and compare its checksum")
	flags.BoolVar(&s.acceptLoss, "accept-loss", false, "accept the loss of the events that have expired so far, so that --max-late leaves them out")
	return command
}

func (s *statusCommand) run(command *cobra.Command, args []string) error {
	if isJobFile(args[0]) {
		return s.runOnJob(command, args)
	}
	judged, err := s.judge(command, args[0], s.limits)
	if err != nil {
		return err
	}
	if s.json {
		return errors.Join(append(judged.alarms, s.json.print(command, judged.object()))...)
	}
	p := &printer{Writer: command.OutOrStdout()}
	p.status(judged)
	return errors.Join(append(judged.alarms, p.err)...)
}

// runOnJob judges every report and table. The limits on the command line win over the file's.
func (s *statusCommand) runOnJob(command *cobra.Command, args []string) error {
	job, err := loadReports(args)
	if err != nil {
		return err
	}
	p, objects := &printer{Writer: command.OutOrStdout()}, map[string]any{}
	var (
		alarms, failures []error
		leastSilent      judgement
	)
	// A report with rare events is no sign of silence, so the job's limit is for all of them together.
	own, maxSilence := s.limits, cmp.Or(s.limits.maxSilence, job.maxSilence)
	if len(job.Reports) > 1 {
		own.maxSilence = optionalDuration{}
	} else {
		own.maxSilence, maxSilence = cmp.Or(own.maxSilence, job.limits[job.Reports[0].Name].maxSilence, maxSilence), optionalDuration{}
	}
	for _, r := range job.Reports {
		limits := own.or(job.limits[r.Name])
		judged, err := s.judge(command, job.Dir(r.Name), limits)
		if err != nil {
			failures = append(failures, pipelines.ReportError{Name: r.Name, Err: err})
			continue
		}
		if job.Database != "" {
			judged.judgeTable(command.Context(), job.SyncOf(r), limits.maxLag)
		}
		for _, alarm := range judged.alarms {
			alarms = append(alarms, pipelines.ReportError{Name: r.Name, Err: alarm})
		}
		if objects[r.Name] = judged.object(); leastSilent.Summary == nil || judged.silence() < leastSilent.silence() {
			leastSilent = judged
		}
		if !s.json {
			p.status(judged)
			p.line("")
		}
	}
	if leastSilent.Summary != nil {
		alarms = append(alarms, leastSilent.silenceAlarms(maxSilence)...)
	}
	texts := []string{}
	for _, alarm := range slices.Concat(failures, alarms) {
		texts = append(texts, alarm.Error())
	}
	p.check(s.json.print(command, map[string]any{"reports": objects, "alarms": texts}))
	return errors.Join(slices.Concat(failures, alarms, []error{p.err})...)
}

// A judgement is a folder's status with its alarms.
type judgement struct {
	pipelines.FolderStatus
	dir    string
	age    time.Duration
	alarms []error
	// table says how its table stands, if it has one, and tableLag how far that is behind.
	table    string
	tableLag time.Duration
}

func (j *judgement) judgeTable(ctx context.Context, table pipelines.SyncJob, maxLag optionalDuration) {
	lag, err := pipelines.TableBehind(ctx, table)
	j.table, j.tableLag = table.Table+" is up to date", lag
	if onlyOfTables(err) {
		j.table, j.alarms = table.Table+" is not being kept up to date", append(j.alarms, overLimit{err})
		return
	}
	if err != nil {
		j.table = fmt.Sprintf("%s can't be reached: %s", table.Table, inOneLine(err))
	} else if lag > 0 {
		j.table = fmt.Sprintf("%s is %v behind", table.Table, settings.Duration(lag))
	}
	if err != nil && maxLag.given || maxLag.exceeded(lag) {
		j.alarms = append(j.alarms, overLimit{fmt.Errorf("the table %s, and --max-lag is %v", j.table, maxLag)})
	}
}

func (s *statusCommand) judge(command *cobra.Command, dir string, limits statusLimits) (judgement, error) {
	if s.acceptLoss {
		accepted, err := pipelines.AcceptLoss(command.Context(), dir)
		if err != nil {
			return judgement{}, err
		}
		command.PrintErrf("Accepted the loss of %s.\n", textfmt.Count(accepted, "expired event"))
	}
	look := pipelines.Status
	if s.verify {
		look = pipelines.Verify
	}
	status, err := look(command.Context(), dir)
	if err != nil {
		return judgement{}, err
	}
	age := max(0, time.Since(time.UnixMilli(status.AliveAt.Millis)))
	judged := judgement{FolderStatus: status, dir: dir, age: age}
	judged.alarms = limits.alarms(judged)
	return judged, nil
}

func (p *printer) status(status judgement) {
	summary := status.Summary
	table := textfmt.Table{Indent: "  "}
	add := func(name, value string) {
		if value != "" {
			table.Add(name, value)
		}
	}
	committed := fmt.Sprint("number ", summary.Generation)
	if summary.CommittedAt.Known {
		committed += fmt.Sprintf(", at %v (%v ago)", summary.CommittedAt, settings.Duration(max(0, time.Since(time.UnixMilli(summary.CommittedAt.Millis))).Truncate(time.Second)))
	}
	add("last commit", committed)
	if status.Running {
		add("last seen at work", status.AliveAt.String())
	}
	if folder.Events(summary.Tally) > 0 {
		add("last event", fmt.Sprintf("came at %v (%v ago)", summary.LastEvent(), settings.Duration(status.silence().Truncate(time.Second))))
	}
	add("lineage", summary.Lineage)
	add("watermark", status.Watermark.String())
	add("note", status.Note)
	if summary.Batches != nil {
		add("cursor", summary.Cursor.String())
	}
	add("settled before", status.SettledBefore.String())
	add("expired before", summary.ExpiredBefore.String())
	add("results", textfmt.Count(summary.Windows, unitOf(summary)))
	add("waiting for replay", textfmt.Count(status.Waiting, "late event"))
	if summary.Lost() > 0 {
		add("lost", fmt.Sprintf("%s, %s of them accepted", textfmt.Count(summary.Lost(), "expired event"), textfmt.Number(summary.Lost()-status.Lost)))
	}
	add("table", status.table)
	add("size", humanize.Bytes(uint64(status.Bytes))+" in "+textfmt.Count(status.Files, "file"))
	p.line("%s is the output of %s runs.", status.dir, summary.Kind)
	p.check(table.Write(p))
	p.paragraph("It has read %s:", textfmt.Count(summary.Read, "record"))
	p.outcomes(summary)
	p.warnings(summary.Warnings)
}

func (j judgement) object() map[string]any {
	status, age, alarms := j.FolderStatus, j.age, j.alarms
	summary, texts := status.Summary, []string{}
	for _, alarm := range alarms {
		texts = append(texts, alarm.Error())
	}
	object := map[string]any{
		"kind": summary.Kind, "lineage": summary.Lineage, "commit": summary.Generation, "windows": summary.Windows, "waiting": status.Waiting, "lost": status.Lost,
		"replayed": summary.Replayed, "expired": summary.Expired, "files": status.Files, "bytes": status.Bytes, "alarms": texts,
	}
	if status.Running {
		object["stalled_ms"] = time.Duration(status.Stalled).Milliseconds()
	}
	if status.Note != "" {
		object["note"] = status.Note
	}
	if summary.Joins != nil {
		object["joins"] = summary.Joins
	}
	if j.table != "" {
		object["table"], object["table_lag_ms"] = j.table, j.tableLag.Milliseconds()
	}
	for name, n := range summary.Counts() {
		object[name] = n
	}
	times := map[string]settings.Instant{
		"committed_at": summary.CommittedAt, "last_event_at": summary.LastEvent(),
		"watermark": status.Watermark, "settled_before": status.SettledBefore, "expired_before": summary.ExpiredBefore,
	}
	if summary.Batches != nil {
		times["cursor"] = summary.Cursor
	}
	for name, at := range times {
		if at.Known {
			object[name] = at
		}
	}
	if summary.CommittedAt.Known {
		object["age_ms"] = age.Milliseconds()
	}
	return object
}
