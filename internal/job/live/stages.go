package live

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/journal"
)

func init() { coders.Register(program{}) }

// A stage's name is in the job's graph and in its checkpoints.
type stage string

const (
	stageRead stage = "Read"
	stageIDs  stage = "IDs"
	// stageJoin is followed by the place of its join.
	stageJoin    stage = "Join"
	stageWindows stage = "Windows"
	stageMerge   stage = "Merge"
	stageGather  stage = "Gather"
)

// A machine is one shard of a stage.
type machine = journal.Machine

// A movable machine can deal its state out to the shards of a changed job, which ends its use.
type movable[M any] interface {
	machine
	moveTo(shards []M, c *conversion)
}

// A definition is all that the job knows of a stage's machines, whose type stays inside it.
type definition struct {
	newMachine func(*machineBase) machine
	// convert gives a changed job's machines for a stage, from the snapshots of so many earlier shards.
	convert func(c *conversion, p program, earlier int, snapshot func(shard int) ([]byte, error)) ([]machine, error)
	// erase takes forgotten values out of a snapshot. It is nil if the state has only hashes and counts.
	erase func(p program, s *scrubber, snapshot []byte) (edited []byte, changed int64, err error)
}

func define[M movable[M]](newMachine func(*machineBase) M, erase func(M, *scrubber) (int64, error)) definition {
	d := definition{
		newMachine: func(s *machineBase) machine { return newMachine(s) },
		convert: func(c *conversion, p program, earlier int, snapshot func(int) ([]byte, error)) ([]machine, error) {
			return convertStage(c, p, newMachine, earlier, snapshot)
		},
	}
	if erase != nil {
		d.erase = func(p program, s *scrubber, snapshot []byte) ([]byte, int64, error) {
			base, err := p.newBase(0)
			if err != nil {
				return nil, 0, err
			}
			m := newMachine(base)
			if err := m.Restore(snapshot); err != nil {
				return nil, 0, err
			}
			changed, err := erase(m, s)
			return m.Snapshot(), changed, err
		}
	}
	return d
}

var definitions = map[stage]definition{
	stageRead:    define(newReadMachine, nil),
	stageIDs:     define(newIDMachine, nil),
	stageJoin:    define(newJoinMachine, (*joinMachine).erase),
	stageWindows: define(newWindowMachine, (*windowMachine).erase),
	stageMerge:   define(newMergeMachine, (*mergeMachine).erase),
	stageGather:  define(newGatherMachine, nil),
}

func (s stage) definition() definition {
	return definitions[stage(strings.TrimRight(string(s), "0123456789"))]
}

// join gives the place of a stage's join, or -1.
func (s stage) join() (number int, isJoin bool) {
	digits, isJoin := strings.CutPrefix(string(s), string(stageJoin))
	if number, err := strconv.Atoi(digits); err == nil {
		return number, isJoin
	}
	return -1, false
}

// A program makes the machines of one stage.
type program struct {
	Job   Job
	Stage stage
	// Shards and Receivers count the shards of this stage and of the next.
	Shards, Receivers int
}

func (job parsedJob) programs() (programs []program) {
	stages := job.host().sourceStages(job)
	if job.deduplicates() {
		stages = append(stages, stageIDs)
	}
	for number, side := range job.Sides {
		if side.Kind.IsStream() {
			stages = append(stages, stage(fmt.Sprint(stageJoin, number)))
		}
	}
	stages = append(stages, stageWindows)
	if job.spreads {
		stages = append(stages, stageMerge)
	}
	for _, stage := range stages {
		programs = append(programs, program{job.Job, stage, job.Shards, job.Shards})
	}
	programs[len(programs)-1].Receivers = 1
	return append(programs, program{job.Job, stageGather, 1, 1})
}

func (p program) NewMachine(n int) (core.Machine, error) { return p.newMachine(n) }

func (p program) newMachine(n int) (machine, error) {
	base, err := p.newBase(n)
	if err != nil {
		return nil, err
	}
	return p.Stage.definition().newMachine(base), nil
}

func (p program) newBase(n int) (*machineBase, error) {
	job, err := p.Job.parse()
	s := &machineBase{parsedJob: job, id: gaugeID{p.Stage, n}, out: make(outbox, p.Receivers)}
	if err == nil && job.compiled.Stores() {
		s.storing, err = newStoring(s)
	}
	return s, err
}

// A machineBase is what the machines of all stages have in common.
type machineBase struct {
	parsedJob
	id       gaugeID
	out      outbox
	report   report
	overflow overflow
	// storing is nil unless the job stores its events, and the stage comes before their windows.
	storing *storing
	// feed is set while a step's events are read.
	feed *eventFeed
	// ctx is that of the step in hand, if the host has given one.
	ctx context.Context
}

func (s *machineBase) Use(ctx context.Context) { s.ctx = ctx }

func (*machineBase) Release() {}

// each calls take for the items of a step, but for those that are meant for a later stage, which go on.
func (s *machineBase) each(step core.Step, take func(kind, []byte) error) error {
	s.overflow.drops = step.Repeated
	if s.storing != nil {
		if err := s.storing.begin(step); err != nil {
			return err
		}
	}
	return eachItem(step.Block, func(kind kind, body []byte) error {
		switch {
		case kind == kindMarks:
		case kind == kindReport, (kind == kindGreatest || kind == kindSupplied) && s.id.Stage != stageWindows, kind == kindRecord && s.id.Stage == stageRead:
			s.out.addAny(s.id.Shard, kind, body)
		default:
			return take(kind, body)
		}
		return nil
	})
}

func (s *machineBase) addPane(key []byte, pane folder.Pane) {
	s.report.addPane(s.Encoder, key, pane)
	s.overflow.take(&s.report, s.Run)
}

// addLate takes what the event doesn't tell of its line. It waits if some window that it missed ends after deadBefore.
func (s *machineBase) addLate(e *event, late folder.LateEvent, deadBefore int64) (err error) {
	about, p := late.Missed[0].Hull(late.Missed[len(late.Missed)-1]), &s.report.Piles[fileLate]
	if about.End > deadBefore {
		p = &s.report.Piles[fileLateWaiting]
	}
	late.Source, err = e.origin()
	late.Arrival, late.Key, late.ID, late.Object, late.Raw = e.Arrival, e.Key, e.ID, stream.OneLine(e.Raw), e.Raw
	s.report.Notes.LatestBy = max(s.report.Notes.LatestBy, late.LateBy)
	p.Data = withAttributes(s.AppendLate(p.Data, &late), e.Attributes)
	p.added(1, about)
	return err
}

func (s *machineBase) addState(key []byte, state folder.WindowState) {
	if s.compiled.Stores() { // A replay goes by the stored events.
		return
	}
	s.report.addState(s.Encoder, key, state)
	s.overflow.take(&s.report, s.Run)
}

// finish sends what the step has given.
func (s *machineBase) finish(step core.Step, emit core.Emit) error {
	err := s.overflow.finish(&s.report)
	if s.storing != nil {
		err = cmp.Or(err, s.storing.finish())
	}
	if step.Repeated {
		s.report = report{Gauges: s.report.Gauges}
	}
	if err == nil && !s.report.isEmpty() {
		err = s.report.flush(context.Background(), &s.parsedJob, largeBuffer)
		s.out.addAny(s.id.Shard, kindReport, reports().Encode(s.report))
	}
	s.report = report{}
	s.out.send(emit)
	return err
}
