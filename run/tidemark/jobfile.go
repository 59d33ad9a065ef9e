package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/pipelines"
)

// A jobFile is a run as its YAML file describes it.
type jobFile struct {
	pipelines.RunJob
	file string
	// limits has each report's, by name, and lines the line of each setting, by report and name. The report's own is under "".
	limits map[string]statusLimits
	lines  map[string]map[string]int
	// common is the settings at the top of the file, and maxSilence the limit there, which is of the reports together.
	common     settings.Job
	maxSilence optionalDuration
}

// isJobFile tells a job file from an output folder.
func isJobFile(path string) bool {
	info, err := os.Stat(path)
	return slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(path))) && (err != nil || !info.IsDir())
}

// A reportFlags takes the settings of one report, as flags.
type reportFlags struct {
	*cobra.Command
	window           windowCommand
	limits           statusLimits
	database         string
	table, lateTable string
	replaced         string
	inputs           []string
	joinLines        []int
}

// notInJobs are the flags of window that a job file doesn't take, and ofWholeJob those that a report can't set for itself.
var (
	notInJobs  = strings.Fields("overwrite discard-history json now dry-run dry_run async block-size task-events")
	ofWholeJob = strings.Fields("input out database follow until metrics memory kafka-config schema-registry settle ack-deadline")
	ofReport   = strings.Fields("table late-table")
)

func newReportFlags() *reportFlags {
	r := new(reportFlags)
	r.Command = r.window.command()
	r.Use = "a job file"
	flags := r.Flags()
	flags.StringArrayVar(&r.inputs, "input", nil, "a topic, a subscription, or files, as `INPUT`; one or a list")
	flags.StringVar(&r.database, "database", "", "keep each report in a table of the PostgreSQL database at this `URL`")
	flags.StringVar(&r.table, "table", "", "the `NAME` of the report's table (default: the report's own)")
	flags.StringVar(&r.lateTable, "late-table", "", "also keep the late events in the table `NAME`")
	addReplacedFlag(r.Command, &r.replaced)
	r.limits.addTimeFlags(flags)
	r.window.live.ReplayEvery = pipelines.Duration(time.Minute)
	flags.Lookup("replay-every").Usage = "replay the late events every `D`, or never (default 1m)"
	return r
}

func (r *reportFlags) takes(name string) bool {
	return r.Flags().Lookup(name) != nil && !slices.Contains(notInJobs, name)
}

func (r *reportFlags) isOfWholeJob(name string) bool {
	return slices.Contains(ofWholeJob, name) || slices.Contains(flagsOf(r.Command, runnerGroup), r.Flags().Lookup(name))
}

// loadJob reads a job file, and gives all its faults, each with its line.
func loadJob(path string) (*jobFile, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, settings.Usage(err)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	loader := jobLoader{jobFile: &jobFile{file: path, limits: map[string]statusLimits{}, lines: map[string]map[string]int{}}, yamlFile: yamlFile{path: path}, dir: dir}
	root, err := loader.parse(data)
	if err != nil || root == nil {
		return nil, settings.Usage(cmp.Or(err, fmt.Errorf("%s is not a job file: it is empty", path)))
	}
	loader.Skip = []string{path}
	loader.load(root)
	return loader.jobFile, settings.Usage(loader.err())
}

type jobLoader struct {
	*jobFile
	yamlFile
	// dir is the file's folder.
	dir string
}

func (l *jobLoader) load(root *yaml.Node) {
	top := l.settingsOf(root, "a job file")
	var reports []setting
	if at := slices.IndexFunc(top, func(s setting) bool { return s.name.Value == "reports" }); at >= 0 {
		reports, top = l.settingsOf(top[at].value, "reports"), slices.Delete(slices.Clone(top), at, at+1)
	}
	if len(reports) == 0 {
		l.set(newReportFlags(), top, false)
		l.refuse(root.Line, "the job has no reports; add reports: with a name and a window for each")
		return
	}
	for _, report := range reports {
		l.addReport(report, top)
	}
	for _, err := range leavesOf(l.Validate()) {
		l.refuseAtLine(err, root.Line)
	}
}

func (l *jobLoader) addReport(report setting, top []setting) {
	name, own := report.name.Value, l.settingsOf(report.value, "the report "+report.name.Value)
	r, inherited := newReportFlags(), newReportFlags()
	l.set(inherited, top, false)
	l.set(r, own, true)
	// The report's conditions and fields come on top of the job's. Any other setting takes the place of the job's.
	s, job := &r.window.job.Settings, inherited.window.job.Settings
	where, filters, fields, ownSilence := s.Where, s.Filters, s.Fields, r.limits.maxSilence
	l.set(r, top, false)
	s.Where, s.Filters, s.ReportWhere, s.ReportFilters, s.Fields = job.Where, job.Filters, where, filters, slices.Concat(job.Fields, fields)

	l.lines[name] = map[string]int{"": report.name.Line}
	for _, s := range slices.Concat(top, own) {
		l.lines[name][s.name.Value] = s.name.Line
	}
	for i, spec := range s.Joins {
		l.lines[name][itemOf(fault.Fault{Setting: "join", Item: i + 1})] = r.joinLines[i]
		input, with := settings.JoinInput(spec)
		s.Joins[i] = with(source.PathFrom(filepath.Dir(l.path), input)) // The names of the folders above may hold a word such as "on".
	}
	live := r.window.live
	live.Settings, live.Runner, live.KafkaConfig = *s, r.window.job.Runner, l.resolve(live.KafkaConfig)
	for _, input := range r.inputs {
		if input == "" {
			l.refuse(l.lines[name]["input"], "input is empty, as when a variable has no value; write . for the file's folder")
		}
		live.Inputs = append(live.Inputs, l.resolve(input))
	}
	streams := slices.ContainsFunc(live.Inputs, pipelines.IsLive)
	if (streams || live.Follow) && !r.Flags().Changed("allowed-lateness") {
		l.refuse(report.name.Line, "%s: allowed-lateness is required on a stream: give one like 30s; 'tidemark advise' measures what your data needs", name)
	}
	if !r.Flags().Changed("window") {
		l.refuse(report.name.Line, "%s: window is required: write one like tumbling:1m", name)
		live.Settings.Window = "tumbling:1m"
	}
	if len(l.Reports) > 0 && live.Group == l.Reports[0].Group {
		live.Group = "" // A group can follow only one.
	}
	l.Out, l.Database, l.Metrics, live.Metrics = l.resolve(r.window.job.Out), r.database, live.Metrics, ""
	r.limits.limits, r.limits.strict, r.limits.maxSilence = r.window.limits, bool(r.window.strict), ownSilence
	l.Reports = append(l.Reports, pipelines.Report{Name: name, Table: r.table, LateTable: r.lateTable, Replaced: r.replaced, LiveJob: live})
	l.limits[name], l.common, l.maxSilence = r.limits, job, inherited.limits.maxSilence
}

func (l *jobLoader) set(r *reportFlags, all []setting, inReport bool) {
	for _, s := range all {
		name, line := s.name.Value, s.name.Line
		dashed := strings.ToLower(strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-"))
		switch {
		case dashed == "discard-history":
			l.refuse(line, "%v", errTypedOnly(dashed))
		case !r.takes(name) && r.takes(dashed):
			l.refuse(line, "a job has no setting %q; write %s", name, dashed)
		case !r.takes(name):
			l.refuse(line, "a job has no setting %q", name)
		case inReport && r.isOfWholeJob(name):
			l.refuse(line, "%s is for the whole job, so it must stand at the top", name)
		case !inReport && slices.Contains(ofReport, name):
			l.refuse(line, "%s is for one report, so it must stand under that", name)
		case name == "join":
			if err := l.setJoins(r, s.value); err != nil {
				l.refuse(line, "%v", err)
			}
		default:
			if err := setFlag(r.Command, name, s.value); err != nil {
				l.refuse(line, "%s", strings.Replace(err.Error(), `"--`+name+`" flag`, name, 1))
			}
		}
	}
}

// resolve makes a relative path start at the file's folder. It is then absolute, so that what a report stores of it doesn't
// depend on the working folder.
func (l *jobLoader) resolve(path string) string { return source.PathFrom(l.dir, path) }

// leavesOf takes joined errors apart.
func leavesOf(err error) (leaves []error) {
	switch err := err.(type) { //nolint:errorlint // Each level is unwrapped by hand.
	case nil:
	case settings.UsageError:
		return leavesOf(err.Unwrap())
	case pipelines.ReportError:
		for _, leaf := range leavesOf(err.Err) {
			leaves = append(leaves, pipelines.ReportError{Name: err.Name, Err: leaf})
		}
	case interface{ Unwrap() []error }:
		for _, part := range err.Unwrap() {
			leaves = append(leaves, leavesOf(part)...)
		}
	default:
		return []error{err}
	}
	return leaves
}

// refuseAtLine gives a fault the line of its setting. If the file doesn't have that, it gets its report's, or else firstLine.
func (l *jobLoader) refuseAtLine(err error, firstLine int) {
	cause, _ := errors.AsType[fault.Fault](err)
	report, ofOne := errors.AsType[pipelines.ReportError](err)
	if !ofOne {
		l.refuse(cmp.Or(l.lines[l.Reports[0].Name][cause.Setting], firstLine), "%v", err)
		return
	}
	lines, text := l.lines[report.Name], asSettings(report.Err.Error())
	if line, found := lines[cause.Setting]; found && cause.Setting != "" {
		l.refuse(cmp.Or(lines[itemOf(cause)], line), "%s", text)
	} else {
		l.refuse(lines[""], "%s: %s", report.Name, text)
	}
}

var flagInText = regexp.MustCompile(`(^|[\s(])--([a-z])`)

// asSettings names the flags in a message as a job file does.
func asSettings(message string) string { return flagInText.ReplaceAllString(message, "$1$2") }
