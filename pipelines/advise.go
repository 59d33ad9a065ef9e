package pipelines

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tidemark-stream/tidemark/internal/advice"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/job/advise"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// An AdviseJob measures how much lateness files of events need.
type AdviseJob struct {
	// Inputs is as in a [WindowJob], or names Kafka topics, which are read up to their ends with a watermark for each partition.
	Inputs []string
	// Settings is as for the window job that the advice is for. It needs only Time.
	// Its allowed lateness and corrections are not used, and its aggregates serve only to reject the same records.
	Settings Settings
	// Target is the share of events to keep. Default: 0.995.
	Target float64
	// By names a field whose values are each measured too.
	By string
	// Delivery names the times from which the limits of incremental runs are advised. With an
	// arrival, its Sent also corrects clocks, unless Created is another field than the event time.
	Delivery DeliveryFields
	// Draw asks for the report's Charts, which tidemark advise --report draws.
	Draw bool
	// TempDir is a folder that the launcher and the workers reach. Default: the system's, if they share a process.
	TempDir string
	TopicAccess
	Execution
}

type (
	// DeliveryFields names the fields that say when an event was Created, Sent, Collected and Loaded.
	// An empty name stands for Snowplow's column, if the input has it.
	DeliveryFields = advise.DeliveryFields
	// An AdviseReport has the [Advice] and a [Tally] of the records.
	AdviseReport = advise.Report
)

// Advise runs the job, and leaves nothing behind. After a dry run the report is nil.
func Advise(ctx context.Context, job AdviseJob) (_ *AdviseReport, err error) {
	job.shareSent()
	job.Settings.Reading = job.Settings.WithDefaults(time.Now())
	state := advise.Plan{Fields: job.Delivery, Draw: job.Draw}
	state.Question = advice.Question{Target: cmp.Or(advice.Target(job.Target), advice.DefaultTarget), HasArrival: job.Settings.Arrival != ""}
	compiled, err := plan.Compile(job.Settings, plan.Mode{Kind: plan.Advise})
	if err := errors.Join(err, job.checkQuestion("advise", job.Inputs, job.TempDir), state.Question.Target.Validate()); err != nil {
		return nil, settings.Usage(err)
	}
	state.Question.Rules = compiled.Rules
	work, err := newScratch(job.TempDir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, job.removeScratch(ctx, work)) }()
	state.Scan = scan.Plan{Out: work, Job: job.scanJob(work, job.spec())}
	if job.Inputs, err = job.dumpTopics(ctx, job.Inputs, &state.Scan.Job.Spec, work); err != nil {
		return nil, err
	}
	if state.Scan.Inputs, err = job.locate(ctx, job.Inputs, work, work); err != nil {
		return nil, err
	}
	if err := advise.Program.Run(ctx, job.launch(work), &state); err != nil || job.Runner.Detached() {
		return nil, err
	}
	return &state.Report, nil
}

// shareSent lets one field serve as the sending time of both the settings and the
// delivery, unless the event time is on another clock than the device's.
func (job *AdviseJob) shareSent() {
	s, delivery := &job.Settings, &job.Delivery
	if s.Arrival != "" && cmp.Or(delivery.Created, s.Time) == s.Time {
		s.Sent, delivery.Sent = cmp.Or(s.Sent, delivery.Sent), cmp.Or(delivery.Sent, s.Sent)
	}
}

func (job AdviseJob) spec() record.Spec {
	spec := record.Spec{Reading: job.Settings.Reading, Times: job.Delivery.Candidates(), LenientTimes: true}
	if len(spec.Joins) > 0 { // How late an event is doesn't depend on its match.
		spec.Stage = record.BeforeJoins
	}
	if job.By != "" {
		spec.Labels = []string{job.By}
	}
	return spec
}
