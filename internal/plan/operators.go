package plan

import (
	"context"

	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/operator"
)

// An Operator makes the steps that a feature takes before a batch is projected, and after. Either is nil if the job
// doesn't need it. Before, events have their times and ids, and a step may supply fields. After, they have their keys and
// values too. An event that a step drops counts as filtered, and still moves the watermark.
type Operator func(context.Context, *record.Projection) (before, after core.Operator, err error)

// Operators is all of them, in the order in which they run.
var Operators = []Operator{
	operator.Joins,
	record.ReadVersions,
}

// A Chain takes batches of records to events, for every job. It is for one goroutine.
type Chain struct {
	*record.Projection
	before, after []core.Operator
}

// NewChain takes the context of the task that will use it.
func NewChain(ctx context.Context, spec record.Spec) (*Chain, error) {
	p, err := record.NewProjection(spec)
	if err != nil {
		return nil, err
	}
	c := &Chain{Projection: p}
	for _, stepsOf := range Operators {
		before, after, err := stepsOf(ctx, p)
		if err != nil {
			return nil, err
		}
		if before != nil {
			c.before = append(c.before, before)
		}
		if after != nil {
			c.after = append(c.after, after)
		}
	}
	return c, nil
}

// Run leaves the batch's events in the projection.
func (c *Chain) Run(b *source.Batch) error {
	c.Stamp(b)
	return c.finish()
}

// Resume runs stored events, some at a time, and after each batch calls each with the place of its first.
func (c *Chain) Resume(events []record.Stored, each func(first int) error) error {
	for first, end := 0, 0; first < len(events); first = end {
		for end < len(events) && end-first < source.BatchRows && events[end].Spelling == events[first].Spelling {
			end++
		}
		c.Projection.Resume(events[first:end])
		if err := c.finish(); err != nil {
			return err
		}
		if err := each(first); err != nil {
			return err
		}
	}
	return nil
}

func (c *Chain) finish() error {
	if err := c.take(c.before); err != nil {
		return err
	}
	c.Project()
	return c.take(c.after)
}

func (c *Chain) take(steps []core.Operator) error {
	for _, step := range steps {
		if err := step.Take(&c.Events); err != nil {
			return err
		}
	}
	return nil
}

// Read runs each batch of a reader, and then calls each.
func (c *Chain) Read(r *source.Reader, each func() error) error {
	for fields, batch := r.Layout.Fields(c.Fields), new(source.Batch); r.Fill(fields, batch); {
		if err := c.Run(batch); err != nil {
			return err
		}
		if err := each(); err != nil {
			return err
		}
	}
	return r.Err()
}
