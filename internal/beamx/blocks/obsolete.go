package blocks

import (
	"context"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
)

func init() { coders.Register(&removeFn{}) }

// ObsoleteFiles makes a report of files that a shard's state no longer names.
func ObsoleteFiles(paths []string) []byte {
	report := []byte{filesReport, flatFormat}
	for _, path := range paths {
		report = wire.AppendBytes(report, []byte(path))
	}
	return report
}

// RemoveObsolete removes those files. The reports must be stable, so that no state which names them can come back.
func RemoveObsolete(s beam.Scope, reports beam.PCollection) { beam.ParDo0(s, &removeFn{}, reports) }

type removeFn struct{}

func (*removeFn) ProcessElement(ctx context.Context, report []byte) error {
	r, err := openReport(filesReport, report)
	for r.More() {
		if path := string(r.Bytes()); path != "" {
			_ = storage.RemoveAll(ctx, path) // The shard names it again for as long as it is there.
		}
	}
	return err
}
