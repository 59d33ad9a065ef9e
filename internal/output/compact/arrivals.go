package compact

import (
	"context"
	"path"

	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
)

// joinArrivals adds up the records that differ only in their events. A slow stream gives about one record for each event.
func joinArrivals(ctx context.Context, run folder.Run, summary *folder.Summary, shard int, files []folder.File) (folder.File, error) {
	p, err := plan.Of(summary.Settings)
	if err != nil {
		return folder.File{}, err
	}
	var (
		table keytable.Table
		sums  []*aggregate.Accumulator
	)
	arena, bounds := p.Set.Additive().NewArena(), files[0].Bounds()
	for _, file := range files {
		bounds = bounds.Hull(file.Bounds())
		err := folder.EachArrival(ctx, run.Dir, file, func(a folder.Arrival) error {
			n := table.Number(a.Key, keytable.Tag{a.Time, a.Step})
			if n == len(sums) {
				sums = append(sums, arena.New())
			}
			r := wire.NewReader(a.Accumulator)
			arena.Read(&r, sums[n])
			return r.Err()
		})
		if err != nil {
			return folder.File{}, err
		}
	}
	w := run.CreateNamed(ctx, folder.State, shard, path.Ext(files[0].Path))
	defer w.Discard()
	var encoded []byte
	for n, sum := range sums {
		key, tag := table.At(n)
		encoded = arena.Append(encoded[:0], sum)
		w.Buffer = folder.Arrival{Key: key, Time: tag[0], Step: tag[1], Accumulator: encoded}.Append(w.Buffer)
		w.WroteAbout(bounds)
	}
	return w.CloseOne()
}
