package scan

import (
	"context"
	"slices"
	"strconv"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// TooLargeLength stands for the length of a record that is past the limit.
const TooLargeLength = 0

var keptOutboxes, rejectedOutboxes spill.Pool

// A scanner reads the blocks of a task, and accounts for every record. It gives those that move the watermark as rows.
type scanner struct {
	scanTask
	scanResult
	chain *plan.Chain
	// moving is the rows of the records in hand that have not been taken, and events those of them that are events.
	moving, events []int32
	err            error

	ctx context.Context
	// reader is nil once the records have run out. Its block is the one after Blocks.
	reader  *source.Reader
	fields  *source.Fields
	records source.Batch
	block   blockResult
	// file is the group of the block's events, if each file has a watermark.
	file         []byte
	rejected     *spill.Outbox
	lastRejected Place
	keeper
}

func (t scanTask) open(ctx context.Context) (*scanner, error) {
	s := &scanner{scanTask: t, ctx: ctx, rejected: rejectedOutboxes.Get()}
	s.First, s.Latest, s.Lead, s.kept = t.Batch.First, eventtime.BeginningOfTime, eventtime.BeginningOfTime, keptOutboxes.Get()
	s.chain, s.err = plan.NewChain(ctx, t.Job.Spec)
	if s.err == nil {
		s.openBlock()
	}
	return s, s.err
}

func (s *scanner) openBlock() {
	block := &s.Batch.Blocks[len(s.Blocks)]
	block.InOrder = s.InOrder
	s.reader, s.err = block.Open(s.ctx)
	if s.err != nil {
		return
	}
	s.fields, s.block = block.Part.Fields(s.chain.Fields), blockResult{First: s.reader.Position()}
	s.startKeeping(block)
	if s.Job.Spec.WatermarkPer == settings.PerFile {
		s.file = strconv.AppendInt(nil, int64(block.File), 36)
	}
}

func (s *scanner) close() {
	if s.reader != nil {
		storage.Release(s.reader)
		s.reader = nil
	}
}

func (s *scanner) finishBlock() {
	s.block.Next, s.block.Lines, s.block.Examples = s.reader.Position(), int64(s.reader.Lines()), len(s.Examples)
	s.Blocks, s.err = append(s.Blocks, s.block), s.reader.Err()
	s.close()
	if s.err == nil && len(s.Blocks) < len(s.Batch.Blocks) {
		s.openBlock()
	}
}

// more reads on until it has rows to take, and reports whether it does.
func (s *scanner) more() bool {
	for len(s.moving) == 0 && s.reader != nil && s.err == nil {
		if !s.reader.Fill(s.fields, &s.records) {
			s.finishBlock()
			continue
		}
		s.err = s.chain.Run(&s.records)
		s.account()
		s.moving, s.events = s.chain.Moving, s.chain.Events.Rows
	}
	return len(s.moving) > 0 && s.err == nil
}

// take gives up to so many of the rows in hand, and those of them that are events.
func (s *scanner) take(most int) (moving, events []int32) {
	moving, events = s.moving, s.events
	if most < len(moving) {
		before, _ := slices.BinarySearch(events, moving[most])
		moving, events = moving[:most], events[:before]
	}
	s.moving, s.events = s.moving[len(moving):], s.events[len(events):]
	return moving, events
}

func (s *scanner) place(row int32) Place {
	offset, line, length := s.records.Locate(row)
	return Place{Offset: offset, Block: s.First + int32(len(s.Blocks)), Line: int32(line), Length: int32(length)}
}

// account counts the records in hand.
func (s *scanner) account() {
	name := s.Batch.Blocks[len(s.Blocks)].Part.Name
	s.Count(s.chain.Projection, func(row int32) folder.Source { return folder.Source{File: name, Line: int64(s.place(row).Line)} })
	for _, rejected := range s.chain.Rejected {
		place := s.place(rejected.Row)
		if s.records.Record(rejected.Row).TooLarge {
			place.Length = TooLargeLength
		}
		box := s.rejected.Item(0)
		box.Data = place.AppendAfter(box.Data, &s.lastRejected)
	}
	if s.room > 0 {
		s.keep()
	}
	s.noteTimes()
}

func (s *scanner) noteTimes() {
	times, least, greatest := s.chain.Events.Time, eventtime.EndOfTime, eventtime.BeginningOfTime
	for _, row := range s.chain.Moving {
		if t := times[row]; t != record.NoTime {
			least, greatest = min(least, t), max(greatest, t)
		}
	}
	s.block.Times.Join(TimeSpan{least, greatest, least <= greatest})
	if s.chain.Events.Arrival == nil {
		s.Latest = max(s.Latest, greatest)
		return
	}
	for _, row := range s.chain.Moving {
		s.Latest = max(s.Latest, windowing.Reach(times[row], s.chain.Events.Arrival[row]))
	}
}
