package live

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/publish"
)

// sampleSize is how many of each partition's latest records, or of the first of followed files, a trial reads.
const sampleSize = 500

// Try logs in to what the job reads and writes, and takes a sample of its input through its settings. It gives sentences about what
// it found, and fails as the job would. It takes no message from a subscription or a pipe.
func (j Job) Try(ctx context.Context) (findings []string, _ error) {
	j.Options.Shared = stream.Sharing{}
	job, err := j.parse()
	if err != nil {
		return nil, err
	}
	source, _ := j.Source() // It has just been parsed.
	publisher := publish.Publisher{Options: j.Options}
	defer publisher.Close()
	if err := cmp.Or(stream.Check(ctx, source), publisher.Check(ctx, j.Topics)); err != nil {
		return nil, err
	}
	spec := record.Spec{Reading: j.Settings.Reading}
	if job.compiled.Stores() {
		spec = j.Others(job.compiled).Spec(record.BeforeJoins)
	}
	chain, err := plan.NewChain(ctx, spec)
	if err != nil {
		return nil, err
	}
	var (
		notes  folder.Notes
		runErr error
	)
	picker := stream.NewPicker(chain.Fields)
	chain.Now = time.Now().UnixMilli()
	err = job.sample(ctx, source, func(b *stream.Batch) {
		runErr = cmp.Or(runErr, chain.Run(picker.PickBatch(b)))
		notes.Count(chain.Projection, func(row int32) folder.Source {
			origin, _ := b.Message(row).Origin()
			return origin
		})
	})
	if err = cmp.Or(err, runErr); err != nil {
		return nil, err
	}
	if notes.Tally.Read == 0 {
		return []string{"No record could be sampled, so the settings have not been tried on the input."}, nil
	}
	if err := notes.CheckAnyKept(); err != nil {
		return nil, settings.Usage(fmt.Errorf("in a sample of the input, %w", err))
	}
	findings = []string{fmt.Sprintf("Of a sample of %s, %s would count.", textfmt.Count(notes.Tally.Read, "record"), textfmt.Number(folder.Events(notes.Tally)))}
	for _, example := range notes.Examples {
		findings = append(findings, fmt.Sprintf("%s would be rejected as %s, as at %v: %s",
			textfmt.Count(notes.RejectedBy[example.Reason], "record"), example.Reason, example.Source, example.Detail))
	}
	notes.Finish(chain.Projection)
	for _, name := range chain.Fields {
		isJoined := slices.ContainsFunc(job.compiled.Joins, func(join settings.Join) bool { return join.Holds(name) })
		if !isJoined && !slices.Contains(notes.Seen, name) {
			findings = append(findings, fmt.Sprintf("No record of the sample has the field %q.", name))
		}
	}
	return findings, nil
}

func (job parsedJob) sample(ctx context.Context, source stream.Source, handle stream.Handler) error {
	if job.log != nil {
		return sampleLog(ctx, job.log, handle)
	}
	if stream.GivesOnce(source) {
		return nil
	}
	reader, err := source.Open(ctx, nil)
	if err != nil {
		return err
	}
	defer reader.Close()
	const quietReads = 3
	for records, quiet := 0, 0; records < sampleSize && quiet < quietReads && err == nil; {
		quiet++
		err = reader.Read(ctx, func(b *stream.Batch) {
			records, quiet = records+b.Rows, 0
			handle(b)
		})
	}
	return err
}

func sampleLog(ctx context.Context, log stream.Log, handle stream.Handler) error {
	const mostPartitions = 8
	client, err := log.Connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	extents, err := client.Partitions(ctx)
	if err != nil {
		return err
	}
	earliest, err := client.Offsets(ctx, stream.Earliest)
	extents = slices.DeleteFunc(extents, func(e stream.Extent) bool { return e.End <= earliest[e.Partition] })
	for i := 0; i < min(len(extents), mostPartitions) && err == nil; i++ {
		e := extents[i]
		r := stream.Range{Partition: e.Partition, TopicID: e.TopicID, From: max(earliest[e.Partition], e.End-sampleSize), To: e.End}
		for r.From < r.To && err == nil {
			r.From, _, err = client.Fetch(ctx, r, handle)
		}
	}
	return err
}
