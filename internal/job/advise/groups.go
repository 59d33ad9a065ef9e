package advise

import (
	"context"

	"github.com/tidemark-stream/tidemark/internal/advice"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/input/record"
)

// MostGroups is how many of the worst groups the advice lists.
const MostGroups = 10_000

// A groupTask takes its receivers in turn, so it holds one's groups at a time.
type groupTask struct {
	Work      spill.Dir
	Receivers [][]spill.Segment
	Advice    advice.Advice
}

type groupResult struct {
	Worst []advice.Group
	Count int64
}

func (p *Plan) grouped() bool { return len(p.Scan.Job.Spec.Labels) > 0 }

func (p *Plan) groupReceivers() int {
	if !p.grouped() {
		return 0
	}
	return spill.Receivers(p.Scan.Events(), p.Scan.Job.Tuning.Events())
}

func (p *Plan) groupTasks() []groupTask {
	receivers := spill.ByReceiver(p.groupReceivers(), p.Labelled)
	tasks := make([]groupTask, min(len(receivers), mostTasks))
	for i, segments := range receivers {
		t := &tasks[i%len(tasks)]
		*t = groupTask{p.Scan.Job.Work, append(t.Receivers, segments), p.Report.Advice}
	}
	return tasks
}

func (t groupTask) run(ctx context.Context) (result groupResult, err error) {
	for _, segments := range t.Receivers {
		var (
			labels keytable.Table
			needs  []advice.Histogram
		)
		err := t.Work.Items(ctx, segments, func(r *wire.Reader) {
			n := labels.Number(r.Bytes(), keytable.Tag{})
			if n == len(needs) {
				needs = append(needs, advice.Histogram{})
			}
			needs[n].Add(r.Int())
		})
		if err != nil {
			return result, err
		}
		for n := range needs {
			label, _ := labels.At(n)
			result.Worst = append(result.Worst, advice.GroupOf(&t.Advice, record.KeyValues(label)[0], &needs[n]))
		}
		result.Worst, result.Count = advice.WorstFirst(result.Worst, MostGroups), result.Count+int64(len(needs))
	}
	return result, nil
}

func (p *Plan) joinGroups(_ context.Context, results []groupResult) error {
	r := &p.Report
	for _, result := range results {
		r.Advice.Groups, r.Groups = advice.WorstFirst(append(r.Advice.Groups, result.Worst...), MostGroups), r.Groups+result.Count
	}
	if r.Groups > MostGroups {
		r.Advice.Warn("%s has %s values, and only the worst %s are listed.", p.Scan.Job.Spec.Labels[0], textfmt.Number(r.Groups), textfmt.Number(MostGroups))
	}
	p.Labelled = nil
	return nil
}
