package incremental

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// accounts is the outcomes of some chunks' records.
type accounts struct {
	Tally      folder.Tally      `json:"tally"`
	RejectedBy folder.Rejections `json:"rejected_by,omitempty"`
	Counts     [statuses]int64   `json:"counts"`
	Joins      joinAccounts      `json:"joins,omitzero"`
}

func (a *accounts) add(c *chunk) {
	a.Tally.Add(c.Tally)
	a.RejectedBy.Add(c.RejectedBy)
	a.Joins.add(c.Joins)
	for s, n := range c.Counts {
		a.Counts[s] += n
	}
}

// retired is what the index keeps of all that retention has let go.
type retired struct {
	Accounts accounts `json:"accounts"`
	// Files is those that are still in the input, and must not be read again. Encoded is their stored form.
	Files   []expiredFile `json:"-"`
	Encoded []byte        `json:"files,omitempty"`
	// Archived counts the records of the others.
	Archived int64 `json:"archived,omitempty"`
}

// An expiredFile takes about 18 bytes: enough to know the file again, or a copy of it.
type expiredFile struct {
	Stamp uint64
	// Last is the first half of its last chunk's id.
	Last    string
	Records int64
	// Present says that the run has found it unchanged, and Moved that it has found its content.
	Present, Moved bool
}

func stampOf(file storage.File) uint64 {
	return wire.HashOf(fmt.Appendf(nil, "%s\x00%d\x00%s", file.Path, file.Size, file.Version)).Lo
}

func (r *retired) encode() {
	r.Encoded = nil
	for _, file := range r.Files {
		last, _ := hex.DecodeString(file.Last) // An id is in hex.
		r.Encoded = binary.AppendUvarint(wire.AppendBytes(binary.LittleEndian.AppendUint64(r.Encoded, file.Stamp), last), uint64(file.Records))
	}
}

func (r *retired) decode() error {
	in := wire.NewReader(r.Encoded)
	for r.Encoded = nil; in.More(); {
		r.Files = append(r.Files, expiredFile{Stamp: in.Fixed(), Last: hex.EncodeToString(in.Bytes()), Records: int64(in.Uint())})
	}
	return in.Err()
}

func (r *retired) byStamp() map[uint64]*expiredFile {
	files := make(map[uint64]*expiredFile, len(r.Files))
	for i := range r.Files {
		files[r.Files[i].Stamp] = &r.Files[i]
	}
	return files
}

// turnedUp notes that a changed file has the content up to a chunk's end.
func (r *retired) turnedUp(id string) {
	for i := range r.Files {
		if file := &r.Files[i]; !file.Present && strings.HasPrefix(id, file.Last) {
			file.Moved = true
		}
	}
}

// absent counts the records of the files that aren't in the input.
func (r *retired) absent() int64 {
	records := r.Archived
	for _, file := range r.Files {
		if !file.Present && !file.Moved {
			records += file.Records
		}
	}
	return records
}

// The median is of at least fewestTimes, so that one event doesn't decide it, and of about mostTimes in a large run.
const fewestTimes, mostTimes = 3, 100_000

// recentTimes gives those of the run's new events, evenly thinned out, and of the events before them if they are too few.
func (p *Plan) recentTimes(ctx context.Context) (times []int64, err error) {
	var fresh int64
	for _, c := range p.Index.Chunks {
		if c.New {
			fresh += c.Rows.Records
		}
	}
	stride, passed := fresh/mostTimes+1, int64(0)
	for n := len(p.Index.Chunks) - 1; n >= 0 && err == nil; n-- { // The new ones are the last.
		c, missing := &p.Index.Chunks[n], max(0, fewestTimes-len(times))
		if !c.New && missing == 0 {
			break
		} else if c.Counts[pending] == c.Rows.Records {
			continue
		}
		var own []int64
		err = p.Job.visit(ctx, c, func(_ int, r *row, _ uint64, s status) error {
			passed++
			if s != pending && s.plain() != duplicate && r.void < filteredVersion && passed%stride == 0 {
				own = append(own, r.Time)
			}
			return nil
		})
		if !c.New {
			own = own[max(0, len(own)-missing):]
		}
		times = append(times, own...)
	}
	return times, err
}

// retain moves the time before which windows are expired, and drops the chunks that only such windows need.
func (p *Plan) retain(ctx context.Context) error {
	j, x := &p.Job, &p.Index
	times, err := p.recentTimes(ctx)
	median := folder.MedianTime(times)
	if err != nil || !median.Known {
		return err
	}
	newest := min(median.Millis, j.Settings.Now.Millis, j.Cursor.Or(eventtime.EndOfTime))
	j.ExpiredBefore = folder.ExpiredBefore(j.Compiled, j.ExpiredBefore, newest, p.Retain)
	needed, err := p.earliestNeeded(ctx)
	if err != nil {
		return err
	}
	var (
		dropped  []piece
		withRows []chunk
	)
	for i := range x.Chunks {
		c := &x.Chunks[i]
		if c.NewlyExpired || !c.Times.Known && !c.KeptFrom.Known && !c.Expired { // Such records stay for a while, to be looked at.
			c.KeptFrom = settings.At(newest)
		}
		if !c.Expired && !c.Waiting.Known && (!c.Times.Known || c.Times.Greatest < needed) && c.KeptFrom.Or(eventtime.BeginningOfTime) < needed {
			c.Counts[expired], c.Counts[lateLoaded] = c.Counts[expired]+c.Counts[lateLoaded], 0
			if c.Late.Path != "" {
				dropped = append(dropped, c.Late)
			}
			if c.Counts[counted] > 0 {
				withRows = append(withRows, *c)
			}
			*c = chunk{
				ID: c.ID, Parent: c.Parent, End: c.End, Name: c.Name, Unfinished: c.Unfinished,
				Tally: c.Tally, RejectedBy: c.RejectedBy, Counts: c.Counts, Joins: c.Joins, Expired: true,
			}
		}
	}
	if err := p.keepFills(ctx, withRows); err != nil {
		return err
	}
	x.retire()
	return p.recordLosses(ctx, dropped)
}

// recordLosses keeps what a report's rows have missed, when the records of those events are dropped.
func (p *Plan) recordLosses(ctx context.Context, late []piece) error {
	j := &p.Job
	if len(late) == 0 || !j.Compiled.FixedWindows() {
		return nil
	}
	var losses folder.Losses
	if err := folder.EachLoss(ctx, j.Run.Dir, p.Losses, losses.Add); err != nil {
		return err
	}
	for _, records := range late {
		if err := records.lines(ctx, j.Run, losses.SetAsideCounter(j.Compiled)); err != nil {
			return err
		}
	}
	files, err := losses.Write(ctx, j.Run)
	p.Losses = append(slices.DeleteFunc(p.Losses, folder.File.HoldsLosses), files...)
	return err
}

// earliestNeeded gives the earliest event time that a window which isn't expired may hold. A report's session may have
// started any time before.
func (p *Plan) earliestNeeded(ctx context.Context) (needed int64, err error) {
	j := &p.Job
	if needed = j.ExpiredBefore.Or(eventtime.BeginningOfTime); !j.Compiled.Sessions() {
		return needed, nil
	}
	before, gap, times := needed, j.Compiled.Rules.Windows.Size().Milliseconds(), map[uint64][]int64{}
	for i := 0; i < len(p.Index.Chunks) && err == nil; i++ {
		if c := &p.Index.Chunks[i]; c.Times.Known && c.Times.Least < before {
			err = j.visit(ctx, c, func(_ int, r *row, keyHash uint64, s status) error {
				if r.adds(s) && r.Time < before {
					times[keyHash] = append(times[keyHash], r.Time)
				}
				return nil
			})
		}
	}
	for _, own := range times {
		slices.Sort(own)
		start := before
		for i := len(own) - 1; i >= 0 && own[i]+gap > start; i-- {
			start = own[i]
		}
		needed = min(needed, start)
	}
	return needed, err
}

// retire takes out of the index the expired chunks at the starts of files, and the files that have no others.
func (x *index) retire() {
	kept, r := map[string]bool{}, &x.Retired
	x.Chunks = slices.DeleteFunc(x.Chunks, func(c chunk) bool { // A chunk comes after its parent.
		if kept[c.ID] = !c.Expired || kept[c.Parent]; !kept[c.ID] {
			r.Accounts.add(&c)
		}
		return !kept[c.ID]
	})
	r.Archived = r.absent()
	r.Files = slices.DeleteFunc(r.Files, func(file expiredFile) bool { return !file.Present })
	x.Files = slices.DeleteFunc(x.Files, func(f indexedFile) bool {
		if kept[f.Last] || f.Present && f.GaveWay != "" || slices.ContainsFunc(f.Joined, func(last string) bool { return kept[last] }) {
			return false
		}
		if f.Present {
			stamp := stampOf(storage.File{Path: f.Path, Size: f.Size, Version: f.Version})
			r.Files = append(r.Files, expiredFile{Stamp: stamp, Last: f.Last[:len(f.Last)/2], Records: f.Records, Present: true})
		} else {
			r.Archived += f.Records
		}
		return true
	})
}
