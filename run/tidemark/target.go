package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/pipelines"
)

// folderOrJob is the arguments of a command that takes an output folder, or a job file and perhaps the name of a report.
func folderOrJob(command *cobra.Command, args []string) error {
	if len(args) != 1 && (len(args) != 2 || !isJobFile(args[0])) {
		return fmt.Errorf("%s takes one output folder, or a job file and perhaps a report's name, and was given %d", command.Name(), len(args))
	}
	return nil
}

// loadReports reads the job file that is the first argument. If a report's name follows, it leaves only that report.
func loadReports(args []string) (*jobFile, error) {
	job, err := loadJob(args[0])
	switch {
	case err != nil || len(args) == 1:
	case len(args) > 2:
		err = settings.Usage(errors.New("a job file takes the place of the inputs, so only the name of one report may follow it"))
	case !job.keepOnly(args[1]):
		err = settings.Usage(fmt.Errorf("%s has no report %q; it has %s", job.file, args[1], job.names()))
	}
	return job, err
}

// keepOnly takes out the other reports, if one has the name.
func (job *jobFile) keepOnly(name string) bool {
	at := slices.IndexFunc(job.Reports, func(r pipelines.Report) bool { return r.Name == name })
	if at >= 0 {
		job.Reports = job.Reports[at : at+1]
	}
	return at >= 0
}

func (job *jobFile) names() string {
	var names []string
	for _, r := range job.Reports {
		names = append(names, r.Name)
	}
	return strings.Join(names, ", ")
}

// loadReport is loadReports for a command that works on one report.
func loadReport(args []string) (*jobFile, error) {
	job, err := loadReports(args)
	if err == nil && len(job.Reports) > 1 {
		err = settings.Usage(fmt.Errorf("%s has several reports, so name one after it: %s", job.file, job.names()))
	}
	return job, err
}

// folderOf gives the folder that the arguments name.
func folderOf(args []string) (string, error) {
	if !isJobFile(args[0]) {
		return args[0], nil
	}
	job, err := loadReport(args)
	if err != nil {
		return "", err
	}
	return job.Dir(job.Reports[0].Name), nil
}

// eachFolder works on the folder that the arguments name, or on that of each report. With sync, it then brings the report's table up to date.
func (p *printer) eachFolder(command *cobra.Command, args []string, sync bool, work func(dir string) error) error {
	if !isJobFile(args[0]) {
		return cmp.Or(work(args[0]), p.err)
	}
	job, err := loadReports(args)
	if err != nil {
		return err
	}
	return p.eachReport(command, job, sync, func(r pipelines.Report) error { return work(job.Dir(r.Name)) })
}

// eachReport goes on after a report that fails.
func (p *printer) eachReport(command *cobra.Command, job *jobFile, sync bool, work func(pipelines.Report) error) error {
	var failures []error
	for _, r := range job.Reports {
		if command.Context().Err() != nil {
			break
		}
		p.line("%s:", r.Name)
		if err := work(r); err != nil {
			failures = append(failures, pipelines.ReportError{Name: r.Name, Err: err})
		} else if sync && job.Database != "" {
			p.syncAfter(command, job.SyncOf(r))
		}
	}
	return cmp.Or(errors.Join(failures...), p.err, command.Context().Err())
}

// A question is the parts of advise or estimate that a job file can fill in.
type question struct {
	inputs    *[]string
	settings  *settings.Job
	access    *pipelines.TopicAccess
	execution *pipelines.Execution
}

// takeFrom fills in a job's input, and these of its settings. What the command line has set stays.
func (q question) takeFrom(command *cobra.Command, job *jobFile, s settings.Job) (err error) {
	var restores []func() error
	for _, flag := range slices.Concat(flagsOf(command, inputGroup), flagsOf(command, timeGroup), flagsOf(command, windowGroup), flagsOf(command, kafkaGroup)) {
		if list, repeats := flag.Value.(pflag.SliceValue); flag.Changed && repeats {
			items := list.GetSlice()
			restores = append(restores, func() error { return list.Replace(items) })
		} else if text := flag.Value.String(); flag.Changed {
			restores = append(restores, func() error { return flag.Value.Set(text) })
		}
	}
	first := job.Reports[0]
	*q.inputs, *q.settings, *q.access = first.Inputs, s, pipelines.TopicAccess{KafkaConfig: first.KafkaConfig, SchemaRegistry: first.SchemaRegistry}
	q.execution.Skip, err = job.NotInput(command.Context())
	for _, restore := range restores {
		err = errors.Join(err, restore())
	}
	return err
}
