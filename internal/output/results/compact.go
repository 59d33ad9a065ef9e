package results

import (
	"context"
	"slices"
	"strconv"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

// Compact writes one file in place of consecutive files of results, with one line for each window: its last pane. A
// retraction stays, for the copies that still have the row. The line also says which commit brought the pane, and holds
// the window's earlier results, so that it can still be told what changed and when.
func Compact(ctx context.Context, run folder.Run, summary *folder.Summary, files []folder.File) (compacted folder.File, err error) {
	r, err := NewReader(run.Dir, summary)
	if err != nil {
		return compacted, err
	}
	w := run.CreateNamed(ctx, folder.Results, 0, ".compacted.jsonl")
	defer w.Discard()
	r.keepsLines, r.sortMemory = true, sortMemoryFor(files)
	covered := CoveredFrom(files)
	err = r.Each(ctx, files, All, func(h History) error {
		earlier, from := h.kept(summary.ExpiredBefore.Or(eventtime.BeginningOfTime))
		w.Buffer, covered = appendCompacted(w.Buffer, h.Last(), earlier), covered.Later(from)
		if summary.HasSessionIDs() {
			w.Wrote()
		} else {
			w.WroteAbout(h.Last().Window)
		}
		return nil
	})
	if err != nil {
		return compacted, err
	}
	compacted, err = w.CloseOne()
	latest := slices.MaxFunc(files, func(a, b folder.File) int { return a.Commit - b.Commit })
	compacted.Compacted, compacted.Commit, compacted.CommittedAt = true, latest.Commit, latest.CommittedAt
	compacted.HistoryFrom = covered
	compacted.HistoryDropped = covered != CoveredFrom(files[:1]) || files[0].HistoryDropped || files[0].Compacted && files[0].HistoryFrom.Commit == 0
	return compacted, err
}

func appendCompacted(dst []byte, last *Pane, earlier []*Pane) []byte {
	dst = last.appendStamped(dst)
	for i, pane := range earlier {
		dst = append(pane.appendStamped(append(dst, []string{`,"first_pane":`, `,"later_panes":[`, ","}[min(i, 2)]...)), '}')
	}
	if len(earlier) > 1 {
		dst = append(dst, ']')
	}
	return append(dst, "}\n"...)
}

// sortMemoryFor is small, because a live job compacts beside its own work. It grows with large files, since each sorted
// run needs a buffer when they are merged.
func sortMemoryFor(files []folder.File) int {
	const least, most, runs = 1 << 20, 24 << 20, 64
	var size int64
	for _, file := range files {
		size += file.Bytes
	}
	return int(min(max(least, size/runs), most))
}

// appendStamped leaves the object open.
func (p *Pane) appendStamped(dst []byte) []byte {
	dst = strconv.AppendInt(append(append(dst, p.line[:len(p.line)-1]...), `,"commit":`...), int64(p.Commit), 10)
	dst = append(append(append(dst, `,"committed_at":"`...), p.CommittedAt.String()...), '"')
	if p.Cause != "" {
		dst = jsonfields.AppendString(append(dst, `,"caused_by":`...), p.Cause)
	}
	return dst
}

// Due gives the index of the first of the latest files that are worth compacting, or len(files) if none are. That is
// when several commits' files have gathered. An earlier compacted file joins them only if it isn't much larger, so each
// line is copied a few times at most, and the files number about the logarithm of the results' size.
func Due(files []folder.File) (from int) {
	const commitsGathered, small, full = 8, 64 << 10, 256 << 20
	var size, commits int64
	for from = len(files); from > 0 && !files[from-1].Compacted; from-- {
		size += files[from-1].Bytes
		if from == len(files) || files[from-1].Commit != files[from].Commit {
			commits++
		}
	}
	if commits < commitsGathered {
		return len(files)
	}
	for ; from > 0 && files[from-1].Bytes <= min(2*size+small, full); from-- {
		size += files[from-1].Bytes
	}
	return from
}
