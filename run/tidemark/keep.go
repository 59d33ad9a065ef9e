package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/pipelines"
)

func newCompact() *cobra.Command {
	var json asJSON
	command := &cobra.Command{
		Use:   "compact DIR|JOB.yaml [REPORT]",
		Short: "Leave the current value of each window in few files",
		Long: `Compact drops the results that later ones have replaced, and joins small files. What
show prints doesn't change. Incremental and live runs do this by themselves as they go.`,
		Args: folderOrJob,
		RunE: func(command *cobra.Command, args []string) error {
			p := json.printer(command)
			return p.eachFolder(command, args, false, func(dir string) error {
				report, err := pipelines.Compact(command.Context(), dir)
				if err != nil {
					return err
				}
				describe := func(size pipelines.Size) string {
					return textfmt.Count(size.Files, "file") + " with " + humanize.Bytes(uint64(size.Bytes))
				}
				p.line("%s had %s, and now has %s.", dir, describe(report.Before), describe(report.After))
				return json.print(command, report)
			})
		},
	}
	json.addFlag(command.Flags(), "the sizes")
	return command
}

type forgetCommand struct {
	job   pipelines.ForgetJob
	where []string
	json  asJSON
}

func newForget() *cobra.Command {
	var f forgetCommand
	command := &cobra.Command{
		Use:   "forget DIR|JOB.yaml --where FIELD=VALUE",
		Short: "Erase one value, such as a person's id, from an output folder",
		Long: `Forget erases the late, rejected and stored records in which a field has a value, and
the results that have it as a key. Later runs on the folder leave that value out.
Totals under other keys stay as they are, but where the value is their first or last,
it becomes null. Forget doesn't touch the input, and can't be undone.`,
		Example: `  tidemark forget out --where user=ann@example.com --dry-run
  tidemark forget out --where user=ann@example.com`,
		DisableFlagsInUseLine: true,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("forget takes one output folder or job file, and was given %d", len(args))
			}
			return nil
		},
		RunE: f.run,
	}
	command.Flags().StringArrayVar(&f.where, "where", nil, "the field and the value to erase, as `FIELD=VALUE`")
	command.Flags().BoolVar(&f.job.DryRun, "dry-run", false, "say what would be erased, and change nothing")
	f.json.addFlag(command.Flags(), "the counts")
	return command
}

func (f *forgetCommand) run(command *cobra.Command, args []string) error {
	field, value, found := strings.Cut(strings.Join(f.where, ""), "=")
	if len(f.where) != 1 || !found || strings.ContainsAny(field[max(0, len(field)-1):], "!<>") {
		return settings.Usage(errors.New("give --where FIELD=VALUE once; to erase several values, run forget for each"))
	}
	if strings.HasSuffix(field, " ") { // typed as "F = V"
		field, value = strings.TrimSpace(field), strings.TrimSpace(value)
	}
	f.job.Dir, f.job.Field, f.job.Value = args[0], field, value
	if isJobFile(args[0]) {
		return f.forgetInJob(command, args[0])
	}
	return f.forget(command)
}

// forgetInJob erases from every folder of a job, also those of reports that it no longer has, and from its tables.
func (f *forgetCommand) forgetInJob(command *cobra.Command, path string) error {
	job, err := loadJob(path)
	if err != nil {
		return err
	}
	dirs, err := job.Folders(command.Context())
	if err == nil && dirs == nil {
		err = fmt.Errorf("%s holds no reports yet", job.Out)
	}
	p := f.json.printer(command)
	for i := 0; i < len(dirs) && err == nil; i++ {
		f.job.Dir = dirs[i]
		p.line("%s:", dirs[i])
		err = f.forget(command)
		at := slices.IndexFunc(job.Reports, func(r pipelines.Report) bool { return job.Dir(r.Name) == dirs[i] })
		if err == nil && at >= 0 && job.Database != "" && !f.job.DryRun {
			p.syncAfter(command, job.SyncOf(job.Reports[at]))
		}
	}
	return cmp.Or(err, p.err)
}

func (f *forgetCommand) forget(command *cobra.Command) error {
	report, err := pipelines.Forget(command.Context(), f.job)
	if err != nil {
		return err
	}
	p, erased, verb := f.json.printer(command), report.Erased, "Erased"
	if f.job.DryRun {
		verb = "Would erase"
	}
	p.line("%s %s, %s, %s and %s.", verb, textfmt.Count(erased.Rows, "result"), textfmt.Count(erased.Late, "late event"),
		textfmt.Count(erased.Rejected, "rejected record"), textfmt.Count(erased.Stored, "stored record"))
	if report.Keyed {
		p.line("Totals under other keys stay as they are.")
	} else {
		p.line("The field %s is not a key, so totals stay as they are, and still count these events.", f.job.Field)
	}
	if erased.Blanked > 0 {
		p.line("%s it as the first or last value in %s under other keys, which leaves null there.",
			verb, textfmt.Count(erased.Blanked, "pane"))
	}
	if !f.job.DryRun {
		p.line("Later runs on %s leave the value out. Sync any table again; the input, topics and backups are not touched.", f.job.Dir)
	}
	if len(report.StillIn) > 0 {
		p.paragraph("Note: the same text is still in %s, as part of another field or value:", textfmt.Count(len(report.StillIn), "file"))
		for _, name := range report.StillIn[:min(10, len(report.StillIn))] {
			p.line("  %s", name)
		}
	}
	return errors.Join(p.err, f.json.print(command, report))
}
