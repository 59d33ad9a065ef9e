package incremental

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A Replacement is what it means when a file has other content under its old name.
type Replacement string

// The old events of a Rotated log stay. Those of a Corrected batch give way to the new ones.
const (
	Rotated   Replacement = "rotated"
	Corrected Replacement = "corrected"
)

// A verdict is what becomes of a file's former content.
type verdict int

const (
	// unknown stops the run, and undecided waits while the file is empty.
	unknown verdict = iota
	undecided
	// heldElsewhere needs no entry of its own, since the file has only grown, or another has its content.
	heldElsewhere
	rotated
	// rolled is rotated, and the records that later content repeats don't count again.
	rolled
	corrected
)

// answer gives the user's verdict on a case that the evidence leaves open.
func (r Replacement) answer() verdict {
	return map[Replacement]verdict{Rotated: rolled, Corrected: corrected}[r]
}

// A settlement decides what becomes of the content that files and partitions held before.
type settlement struct {
	*Plan
	numbers map[string]int
	// tails is what has been read from the ends of rotated copies, and unknown names what the user must decide.
	tails   []readResult
	unknown []string
}

// settleReplaced drops the chunks that no file holds any more. It gives what it has read besides the run's new chunks.
func (p *Plan) settleReplaced(ctx context.Context) ([]readResult, error) {
	x := &p.Index
	s := settlement{Plan: p, numbers: x.byID()}
	for _, step := range []func(context.Context) error{s.settleOverwritten, p.settleAlike, s.settleFormer} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	if s.unknown != nil {
		return nil, settings.Usage(fmt.Errorf("other content has taken the place of %s, and nothing shows whether the old events should stay, so nothing is committed\n"+
			"give --replaced rotated to keep them, as for a log or a rolling export, or --replaced corrected to drop them; a job file takes replaced: too", someOf(s.unknown)))
	}
	for n, held := range x.heldBy(func(indexedFile) bool { return true }) {
		c := &x.Chunks[n]
		c.Dropped = !held
		if c.Dropped && !c.Unfinished && !c.Superseded && folder.Wanted(c.Tally) > 0 {
			p.warn([]string{c.Name + " was replaced, so what it holds now counts in place of what it held."})
		}
	}
	return s.tails, s.markRepeats(ctx)
}

// someOf lists the first few names.
func someOf(names []string) string {
	const listed = 10
	if len(names) > listed {
		names = append(names[:listed:listed], textfmt.Count(len(names)-listed, "more file"))
	}
	return strings.Join(names, ", ")
}

func (s *settlement) settleFormer(ctx context.Context) error {
	x := &s.Index
	held, current := x.heldBy(func(f indexedFile) bool { return !f.Undecided }), map[string]indexedFile{}
	for _, file := range x.Files {
		if !file.Former {
			current[file.Path] = file
		}
	}
	rewritten := map[string][]*indexedFile{}
	for i := range x.Files {
		file := &x.Files[i]
		if !file.Undecided {
			continue
		}
		copied := x.allAmong(x.chunksOf(s.numbers, *file), func(n int) bool { return held[n] })
		v, err := s.judge(ctx, file, current[file.Path], copied)
		if err != nil {
			return err
		}
		file.Undecided, file.settled = v == undecided, v == heldElsewhere || v == corrected
		switch v {
		case unknown:
			s.unknown = append(s.unknown, s.nameOf(*file))
		case corrected:
			s.dropCopiesOf(file)
			if within := source.PartitionFolders(file.Path); len(within) > 0 {
				rewritten[within[0]] = append(rewritten[within[0]], file)
			}
		case rolled:
			file.RepeatedIn = file.Path
			fallthrough
		case rotated:
			s.Report.Rotated = append(s.Report.Rotated, s.nameOf(*file))
		}
	}
	for _, partition := range slices.Sorted(maps.Keys(rewritten)) {
		if err := s.settleRewritten(ctx, partition, rewritten[partition]); err != nil {
			return err
		}
	}
	x.Files = slices.DeleteFunc(x.Files, func(f indexedFile) bool { return f.settled })
	return nil
}

// nameOf gives a file as the user would write it, if it has changed in this run.
func (s *settlement) nameOf(file indexedFile) string {
	for _, changed := range s.Changed {
		if changed.Path == file.Path {
			return changed.Name
		}
	}
	return file.Path
}

// allAmong reports whether a file's chunks are all among some others, but for a last line that was half written.
func (x *index) allAmong(chunks []int, among func(n int) bool) bool {
	return !slices.ContainsFunc(chunks, func(n int) bool { return !among(n) && (len(chunks) == 1 || !x.Chunks[n].Unfinished) })
}

// judge goes by the first piece of evidence that fits. Copied says that another file of the index has the former content.
func (s *settlement) judge(ctx context.Context, former *indexedFile, file indexedFile, copied bool) (verdict, error) {
	x := &s.Index
	old, now := x.chunksOf(s.numbers, *former), x.chunksOf(s.numbers, file)
	stays := rotated
	if copied {
		stays = heldElsewhere
	}
	switch {
	case x.allAmong(old, func(n int) bool { return slices.Contains(now, n) }):
		return heldElsewhere, nil
	case s.wasReadElsewhere(file, *former), copied && x.isEmpty(now):
		return stays, nil
	case x.isEmpty(now):
		return s.rotatedIfBeside(ctx, former, undecided)
	}
	e, err := s.compareChunks(ctx, old, now)
	e.Rolls = e.Rolls || e.Again && e.LacksOldest && s.mayHaveNewerFiltered(old, now)
	counts, rows, _ := x.sum(old)
	answer := s.Replaced.answer()
	switch {
	case err != nil:
		return unknown, err
	case e.Rolls && former.Emptied && answer == unknown:
		return rolled, nil
	case e.Rolls:
		return answer, nil
	case e.Again && (!e.Weak || !copied && !former.Emptied && answer != rolled):
		return corrected, nil
	case copied:
		return heldElsewhere, nil
	case rows == 0 && folder.Events(counts.Tally) > 0: // Retention has dropped them, so nothing can take their place.
		return s.rotatedIfBeside(ctx, former, rotated)
	case rows == 0 && counts.Tally.Rejected > 0:
		return corrected, nil
	case rows == 0 && s.Job.Settings.Joins == nil: // No result depends on it. With a join, one may later.
		return s.rotatedIfBeside(ctx, former, corrected)
	case former.Emptied && answer == unknown:
		return rotated, nil
	}
	return s.rotatedIfBeside(ctx, former, answer)
}

// isEmpty allows for a first line that is half written.
func (x *index) isEmpty(chunks []int) bool {
	return len(chunks) == 0 || len(chunks) == 1 && x.Chunks[chunks[0]].Unfinished && x.Chunks[chunks[0]].Rows.Records == 0
}

// wasReadElsewhere reports whether a file starts with something that an earlier run read, other than its former content.
func (s *settlement) wasReadElsewhere(file, former indexedFile) bool {
	x := &s.Index
	old := x.chunksOf(s.numbers, former)
	if slices.ContainsFunc(x.chunksOf(s.numbers, file), func(n int) bool { return x.Chunks[n].Fresh == nil && !slices.Contains(old, n) }) {
		return true
	}
	start := s.retiredStart(file)
	return start != "" && start != s.retiredStart(former)
}

// retiredStart gives the id of the part of a file that retention has let go, if there is one.
func (s *settlement) retiredStart(file indexedFile) string {
	id := file.Last
	for n, found := s.numbers[id]; found; n, found = s.numbers[id] {
		id = s.Index.Chunks[n].Parent
	}
	return id
}

// dropCopiesOf keeps a backup that lies in the input from counting beside the corrected file.
func (s *settlement) dropCopiesOf(former *indexedFile) {
	x := &s.Index
	name, old := s.nameOf(*former), x.chunksOf(s.numbers, *former)
	for i := range x.Files {
		other := &x.Files[i]
		switch {
		case other.Path == former.Path || other.Undecided || other.settled:
		case other.Last == former.Last && slices.Equal(other.Joined, former.Joined):
			s.Report.Superseded = append(s.Report.Superseded, [2]string{s.nameOf(*other), name})
			other.GaveWay, other.Last, other.Records, other.Joined = other.Last, "", 0, nil
		case slices.Contains(x.chunksOf(s.numbers, *other), old[0]):
			s.warn([]string{fmt.Sprintf("%s was corrected, but %s has its old records among others, so those still count.", name, s.nameOf(*other))})
		}
	}
}
