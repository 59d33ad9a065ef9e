package pipelines

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/postgres"
	"github.com/tidemark-stream/tidemark/internal/stream/pubsub"
)

// A RunJob keeps several reports of one input up to date, each in a folder and perhaps in a table. It is what a job file
// describes. On a stream it runs until its context ends. On files it reads what is new, and returns.
type RunJob struct {
	// Out holds a folder for each report, under the report's name.
	Out     string
	Reports []Report
	// Database is as in a [SyncJob]. Default: no tables.
	Database string
	// Skip is as in [Execution]. The folders of all the reports are skipped anyway.
	Skip []string
	// Metrics is as in a [LiveJob].
	Metrics string
	// DryRun only tells Changed what the run would change. It tries the logins, and the settings on a sample of the input.
	DryRun bool
	// FullRefresh is as in an [IncrementalJob], for a job on files. DiscardHistory is as there, and as in a [SyncJob].
	FullRefresh, DiscardHistory bool

	// Each of these may be nil, and hears of one report, by its name. They are not called at the same time.
	// Changed hears of each setting that changes, and Status how a report on a stream stands, twice a second.
	Changed func(report, sentence string)
	Status  func(report string, status LiveStatus)
	// Synced hears of each transaction, and Unavailable of each failure of a table that will be tried again. That is a
	// [TableError] unless the database is away.
	Synced      func(report string, sent SyncReport)
	Unavailable func(report string, err error)
}

// A Report is one result of a [RunJob].
type Report struct {
	// Name is that of its folder, and unless Table is set, of its table. LateTable is as in a [SyncJob].
	Name, Table, LateTable string
	// Replaced is as in an [IncrementalJob], for a job on files, and for the files of a join on a stream.
	Replaced string
	// LiveJob has its settings, of which Out and Metrics are the run's to set. All reports must have the same Inputs and
	// Runner. On files, only the Settings that don't concern a watermark and Retain apply.
	LiveJob
}

// A RunReport has what became of a [Report] in a run: its last Live status, or the Incremental report of a run on files.
type RunReport struct {
	Name        string
	Live        *LiveStatus
	Incremental *IncrementalReport
}

// report is what a run adds to the live job of each report.
type report struct {
	shared          stream.Sharing
	forgotten       Erasures
	skip            []string
	replaced        string
	together        *onePipeline
	memoryIsWatched bool
	// joinsOthers says that some report has read records before this run, and untried that a dry run is only to preview the changes.
	joinsOthers, untried bool
}

// Dir gives a report's folder.
func (job RunJob) Dir(report string) string { return storage.Join(job.Out, report) }

func (job RunJob) onStream() bool {
	return job.Reports[0].Follow || slices.ContainsFunc(job.Reports[0].Inputs, IsLive)
}

// Run checks every report and its folder, and that no table is another folder's, and only then starts. A fault in one leaves
// all as they were. Any other trouble of a table stops no report. If it lasts until the end, Run gives it as a [TableError].
func Run(ctx context.Context, job RunJob) ([]RunReport, error) {
	if err := job.Validate(); err != nil {
		return nil, err
	}
	job.Reports = slices.Clone(job.Reports)
	job.serialize()
	forgotten, othersHaveRead, err := job.history(ctx)
	if err != nil {
		return nil, err
	}
	skip, err := job.NotInput(ctx)
	if err != nil {
		return nil, err
	}
	for i := range job.Reports {
		r := &job.Reports[i]
		r.Out, r.forgotten, r.skip, r.replaced = job.Dir(r.Name), forgotten, skip, r.Replaced
		r.Settings.Fields = r.Settings.WithDefaults(time.Now()).FieldsInUse() // So a field concerns only the reports that use it.
		r.joinsOthers = othersHaveRead
	}
	if job.onStream() {
		return job.runOnStream(ctx)
	}
	return job.runOnFiles(ctx)
}

var reportName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]*$`)

// A ReportError is a fault of the Report with a Name.
type ReportError struct {
	Name string
	Err  error
}

func (e ReportError) Error() string {
	return e.Name + ": " + strings.ReplaceAll(e.Err.Error(), "\n", "\n"+e.Name+": ")
}

func (e ReportError) Unwrap() error { return e.Err }

func (r Report) blame(err error) error {
	if err == nil {
		return nil
	}
	if meaning, changes := errors.AsType[settings.MeaningError](err); changes {
		meaning.Remedy = "give the report a new name and backfill it"
		err = settings.Usage(meaning)
	}
	return ReportError{r.Name, err}
}

// Validate reports every fault of the job at once, each report's as a [ReportError]. It contacts nothing.
func (job RunJob) Validate() error {
	if len(job.Reports) == 0 {
		return settings.Usage(errors.New("the job has no reports"))
	}
	var faults fault.List
	first := job.Reports[0]
	once := len(job.Reports) > 1 && slices.ContainsFunc(first.Inputs, func(input string) bool { return strings.HasPrefix(input, pubsub.Scheme) })
	faults.AddIf(job.Out == "", "out", "out is required: name a folder for the reports")
	faults.AddIf(job.onStream() && job.FullRefresh, "full-refresh", "--full-refresh is for a job on files; on a stream, backfill computes windows again")
	faults.AddIf(once && !first.Runner.InProcess(), "runner",
		"on a cluster, several reports can't share a subscription; give each a job and a subscription of its own")
	faults.AddIf(len(job.Reports) > 1 && !job.onStream() && slices.Contains(first.Inputs, "-"), "input",
		"several reports can read standard input only with follow: true")
	faults.AddIf(first.Runner.Detached(), "runner", "the command replays and keeps the tables, so it can't be detached from its job")
	taken := map[string]string{}
	for _, r := range job.Reports {
		r.Out = job.Dir(r.Name)
		own := fault.List{job.validateReport(r)}
		claim := func(setting, what string) {
			other, found := taken[what]
			own.AddIf(found && other != r.Name, setting, "%s is also that of the report %s", what, other)
			taken[what] = r.Name
		}
		claim("name", "the folder "+strings.ToLower(r.Name))
		if job.Database != "" {
			claim("table", "the table "+postgres.FullName(cmp.Or(r.Table, r.Name)))
		}
		if job.Database != "" && r.LateTable != "" {
			claim("late-table", "the table "+postgres.FullName(r.LateTable))
		}
		faults.Add(r.blame(own.Err()))
	}
	return settings.Usage(faults.Err())
}

func (job RunJob) validateReport(r Report) (err error) {
	if job.onStream() {
		_, err = r.plan()
		if r.Replaced != "" && len(r.Settings.Joins) == 0 {
			err = errors.Join(err, fault.Errorf("replaced", "--replaced is for a job on files, or for those of a join; a followed file that gets other content has been rotated"))
		}
	} else {
		run, _ := folder.NewRun(r.Out, folder.RoleWhole) // A fault in the path is met again.
		_, err = job.incremental(r).compile(run)
	}
	if !reportName.MatchString(r.Name) {
		err = errors.Join(err, errors.New("a report's name may have only letters, digits, _, - and ., since it names a folder"))
	}
	if !slices.Equal(r.Inputs, job.Reports[0].Inputs) {
		err = errors.Join(err, fault.Errorf("input", "all reports must have the same input"))
	}
	switch {
	case job.Database != "":
		_, tableErr := postgres.NewSink(job.Database, cmp.Or(r.Table, r.Name), r.LateTable)
		err = errors.Join(err, tableErr)
	case r.Table != "":
		err = errors.Join(err, fault.Errorf("table", "a table needs a database"))
	case r.LateTable != "":
		err = errors.Join(err, fault.Errorf("late-table", "a table needs a database"))
	}
	return err
}

// serialize gives the job listeners that are never nil, and take turns.
func (job *RunJob) serialize() {
	var turn sync.Mutex
	job.Changed, job.Status, job.Synced, job.Unavailable = inTurn(&turn, job.Changed), inTurn(&turn, job.Status), inTurn(&turn, job.Synced), inTurn(&turn, job.Unavailable)
}

func inTurn[T any](turn *sync.Mutex, listener func(string, T)) func(string, T) {
	return func(report string, news T) {
		turn.Lock()
		defer turn.Unlock()
		if listener != nil {
			listener(report, news)
		}
	}
}

// Folders gives those of all the reports that Out holds, also of any that the job no longer has.
func (job RunJob) Folders(ctx context.Context) (dirs []string, err error) {
	out, err := storage.Absolute(job.Out)
	if err != nil {
		return nil, err
	}
	files, err := storage.List(ctx, out)
	for _, file := range files {
		name, _ := storage.Within(out, file.Path)
		if report, rest, _ := strings.Cut(name, "/"); rest == folder.SummaryFile {
			dirs = append(dirs, job.Dir(report))
		} else if name == folder.SummaryFile {
			return nil, settings.Usage(fmt.Errorf("%s is the output folder of another command, and a job keeps a folder for each report; name another out", job.Out))
		}
	}
	return dirs, err
}

// NotInput gives the absolute paths of Skip, and of every folder that a report has or had. Out may lie within the input.
func (job RunJob) NotInput(ctx context.Context) ([]string, error) {
	dirs, err := job.Folders(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range job.Reports {
		dirs = append(dirs, job.Dir(r.Name))
	}
	return absolutePaths(slices.Concat(job.Skip, slices.Compact(slices.Sorted(slices.Values(dirs)))))
}

// history gives all that any report has erased, so that a new one doesn't bring it back, and whether any has read a record.
func (job RunJob) history(ctx context.Context) (all Erasures, hasRead bool, err error) {
	dirs, err := job.Folders(ctx)
	for _, dir := range dirs {
		summary, err := folder.Load(ctx, dir)
		if err != nil {
			return nil, false, err
		}
		hasRead = hasRead || summary.Read > 0
		for _, erasure := range summary.Forgotten {
			if !slices.Contains(all, erasure) {
				all = append(all, erasure)
			}
		}
	}
	return all, hasRead, err
}
