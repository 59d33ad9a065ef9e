package incremental

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/source"
)

func (p *Plan) probeTasks() []chunkTask {
	return p.chunkTasks(none, func(c *chunk) bool {
		return len(p.Units.Segments) > 0 && !c.Dropped && c.Counts[counted]+c.Counts[duplicate] > 0
	})
}

// probe sends the stored rows that compete for an id whose other copies have changed, in whichever unit they are.
func (t chunkTask) probe(ctx context.Context) ([]spill.Segment, error) {
	out := spill.NewOutbox()
	err := t.search(ctx, none, idColumn, func(c *chunk) error {
		return t.Job.visit(ctx, c, func(i int, r *row, _ uint64, s status) error {
			if r.id.Hi == 0 || !s.competes() || r.excluded != pending {
				return nil
			}
			contested, err := t.has(ctx, r.id.Lo, 0)
			if contested {
				claim, box := claimOf(c, i, r, s), out.Item(spill.Pick(r.id.Lo, t.Receivers))
				box.Data = claim.append(box.Data)
			}
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return out.Send(ctx, t.Job.work())
}

type dedupeResult struct {
	Verdicts []spill.Segment
	Warnings []string
}

// A rowRef is a row of a chunk.
type rowRef struct{ chunk, row int }

func (c *claim) ref() rowRef { return rowRef{c.chunk, c.row} }

// compare ranks an id's claims. Among equals the one that counts already stays.
func (c *claim) compare(other *claim) int {
	return cmp.Or(c.Compare(other.Rank), int(bit(other.status.plain() == counted))-int(bit(c.status.plain() == counted)),
		c.chunk-other.chunk, c.row-other.row)
}

// winners holds the claim that counts for each id.
type winners struct{ core.Duplicates[*claim] }

func (w *winners) of(id wire.Hash) **claim {
	winner, _ := w.Of(id)
	return winner
}

func (t shuffledTask) dedupe(ctx context.Context) (result dedupeResult, err error) {
	claims, withdrawn := make([]claim, 0, spill.Count(t.Items)), map[rowRef]bool{}
	err = t.Job.work().Items(ctx, t.Items, func(r *wire.Reader) {
		if c := readClaim(r); c.withdrawn {
			withdrawn[c.ref()] = true
		} else {
			claims = append(claims, c)
		}
	})
	if err != nil {
		return result, err
	}
	claims = slices.DeleteFunc(claims, func(c claim) bool { return withdrawn[c.ref()] })
	var winners winners
	winners.Reset(len(claims))
	if t.Job.Compiled.Amends() {
		t.Job.chooseVersions(claims, &winners)
	} else {
		for i := range claims {
			winners.Add(claims[i].id, &claims[i], (*claim).compare)
		}
	}
	if winners.Len() < len(claims) && !t.Job.Compiled.Amends() {
		if result.Warnings, err = t.Job.breakTies(ctx, claims, &winners); err != nil {
			return result, err
		}
	}
	verdicts := spill.NewOutbox()
	for i := range claims {
		if c := &claims[i]; *winners.of(c.id) == c {
			c.decide(verdicts, counted)
		} else {
			c.decide(verdicts, duplicate)
		}
	}
	result.Verdicts, err = verdicts.Send(ctx, t.Job.work())
	return result, err
}

// chooseVersions takes the claims in the order of their arrival: by their cursor times if the job has those, and then as they were read.
func (j *Job) chooseVersions(claims []claim, winners *winners) {
	slices.SortFunc(claims, func(a, b claim) int {
		if j.Schedule.Cursor != "" && a.Cursor != b.Cursor {
			return cmp.Compare(a.Cursor, b.Cursor)
		}
		return cmp.Or(a.chunk-b.chunk, a.row-b.row)
	})
	amendments := core.NewAmendments[struct{}](j.Compiled.Rules)
	for i := range claims {
		if c := &claims[i]; amendments.Supersedes(c.id, c.version, c.content) {
			*winners.of(c.id) = c
		}
	}
}

// breakTies lets the smaller record win among claims of equal rank. It reads the
// records again, so it does that only where the choice changes a result.
func (j *Job) breakTies(ctx context.Context, claims []claim, winners *winners) ([]string, error) {
	disputed := map[wire.Hash]bool{}
	for i := range claims {
		if c, best := &claims[i], *winners.of(claims[i].id); c.Rank == best.Rank && c.content != best.content {
			disputed[c.id] = true
		}
	}
	tied := map[int][]*claim{} // by chunk
	for i := 0; i < len(claims) && len(disputed) > 0; i++ {
		if c := &claims[i]; disputed[c.id] && c.Rank == (*winners.of(c.id)).Rank {
			tied[c.chunk] = append(tied[c.chunk], c)
		}
	}
	texts, rereader := map[*claim][]byte{}, rereader{job: j}
	for _, chunk := range slices.Sorted(maps.Keys(tied)) {
		in := tied[chunk]
		slices.SortFunc(in, func(a, b *claim) int { return a.row - b.row })
		numbers := make([]int64, len(in))
		for i, c := range in {
			numbers[i] = c.record
		}
		records, err := rereader.read(ctx, chunk, numbers, func(_ *source.Fields, raw []byte) []byte { return bytes.Clone(raw) })
		if err != nil {
			return nil, err
		}
		for i, text := range records {
			texts[in[i]] = text
		}
	}
	for i := 0; i < len(claims) && len(texts) > 0; i++ {
		if c := &claims[i]; texts[c] != nil && bytes.Compare(texts[c], texts[*winners.of(c.id)]) < 0 {
			*winners.of(c.id) = c
		}
	}
	return rereader.warnings("Two events with one id and equal times couldn't be compared, so the one that was read first counts"), nil
}

func (p *Plan) joinDeduped(_ context.Context, results []dedupeResult) error {
	for _, result := range results {
		p.Verdicts = append(p.Verdicts, result.Verdicts...)
		p.warn(result.Warnings)
	}
	for i, verdicts := range spill.ByReceiver(len(p.Index.Chunks), p.Verdicts) {
		p.Index.Chunks[i].Verdicts = verdicts
	}
	p.Shuffled, p.Verdicts, p.Units = nil, nil, unitsRef{}
	return nil
}

func (p *Plan) warn(warnings []string) {
	for _, warning := range warnings {
		if !slices.Contains(p.Report.Warnings, warning) {
			p.Report.Warnings = append(p.Report.Warnings, warning)
		}
	}
}
