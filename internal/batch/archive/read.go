package archive

import (
	"context"
	"time"

	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
)

// Read takes an archive's records through a spec, and visits each batch with the number of records before it. It fails if none can be used.
func Read(ctx context.Context, files []source.File, spec record.Spec, visit func(p *record.Projection, before int64) error) (scanned folder.Scanned, _ error) {
	sample, err := record.TakeSample(ctx, files, spec)
	if err != nil {
		return scanned, err
	}
	spec.Units = sample.Units
	chain, err := plan.NewChain(ctx, spec)
	for i := 0; i < len(files) && err == nil; i++ {
		chain.Now = time.Now().UnixMilli()
		err = source.EachBatch(ctx, files[i], chain.Wanted(), chain.Fields, func(batch *source.Batch) error {
			if err := chain.Run(batch); err != nil {
				return err
			}
			before := scanned.Tally.Read
			scanned.Count(chain.Projection, func(row int32) folder.Source {
				return folder.Source{File: files[i].Name, Line: int64(batch.Record(row).Line)}
			})
			return visit(chain.Projection, before)
		})
	}
	if err != nil {
		return scanned, err
	}
	scanned.Finish(chain.Projection)
	return scanned, scanned.Check(sample, chain.Fields)
}
