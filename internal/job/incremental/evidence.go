package incremental

import (
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/batch/evidence"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
)

// sightings gives those of some chunks' rows, in the order of their files.
func (p *Plan) sightings(ctx context.Context, chunks []int) (all []evidence.Sighting, err error) {
	for _, n := range slices.Compact(slices.Sorted(slices.Values(chunks))) {
		err = p.Job.visit(ctx, &p.Index.Chunks[n], func(_ int, r *row, _ uint64, _ status) error {
			all = append(all, evidence.Sighting{ID: r.id.Lo, Time: r.Time})
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (p *Plan) compareChunks(ctx context.Context, old, now []int) (evidence.Evidence, error) {
	before, err := p.sightings(ctx, old)
	if err != nil {
		return evidence.Evidence{}, err
	}
	after, err := p.sightings(ctx, now)
	return evidence.Compare(before, after), err
}

// mayHaveNewerFiltered reports whether the records that a filter has dropped from new content may be newer than all the old.
// The job's own filter drops them before their times are read.
func (p *Plan) mayHaveNewerFiltered(old, now []int) bool {
	x, s := &p.Index, p.Job.Settings
	counts, _, _ := x.sum(now)
	if counts.Tally.Filtered > 0 && len(s.Where)+len(s.Filters) > 0 {
		return true
	}
	_, _, times := x.sum(old)
	for _, n := range old {
		times.Add(x.Chunks[n].GreatestDropped.Or(times.Greatest))
	}
	return slices.ContainsFunc(now, func(n int) bool { return x.Chunks[n].GreatestDropped.Or(times.Greatest) > times.Greatest })
}

// sum gives the counts of some chunks, how many rows they still have, and the times of those.
func (x *index) sum(chunks []int) (counts accounts, rows int64, times scan.TimeSpan) {
	for _, n := range chunks {
		c := &x.Chunks[n]
		counts.add(c)
		rows += c.Rows.Records
		times.Join(c.Times)
	}
	return counts, rows, times
}
