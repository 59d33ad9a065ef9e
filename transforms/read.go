package transforms

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	jobplan "github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/runner/watch"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// Files names what [Read] reads, and how. Its fields are the command's flags of the same names.
type Files struct {
	// Inputs names files, folders and patterns, local or in a bucket, in their order of arrival. It is required.
	Inputs []string
	// Format defaults to what each file looks like.
	Format string
	// TimeUnit is s, ms, us or ns, for epoch numbers. Default: told from their size.
	TimeUnit string
	// TimeZone is the zone of times that name none. Default: UTC.
	TimeZone string
	// TimeFormat is a strftime pattern for times in another spelling.
	TimeFormat string
	// DecimalMark is "." or ",", for a number like 1,234. Default: told from each file.
	DecimalMark string
}

// Records is what [Read] gives.
type Records struct {
	// Elements holds T.
	Elements beam.PCollection
	// Rejected holds a RejectedRecord for each record that doesn't fit T.
	Rejected beam.PCollection
}

// A RejectedRecord is a record that [Read] or a connector could not read.
type RejectedRecord struct {
	// Reason is malformed, bad_time, bad_value or too_large, or from a connector no_time or future. Detail says more.
	Reason, Detail string
	// Offset is where the record starts in the File's text, in bytes, after any unpacking. From a connector, the two are
	// the Partition and Position of an eventtime.Stamp.
	File   string
	Offset int64
	Record []byte
}

// Read reads files into a struct of your own, with the command's reader: any of its formats, plain or compressed.
//
// A field of T is named by its tag `tidemark:"name"`, or its json tag, or else its own name in any letter case. A name
// may be a path into nested objects, such as "user.id". A missing, null or empty value leaves the field zero. Times
// are floored to the millisecond. Slices, maps and structs are read as JSON.
//
// An int64 field with the tag `tidemark:",position"` is given the record's place in the input. [Rules] then uses
// that as the order of arrival, and needs no Position. A field of type eventtime.Stamp serves as well.
//
// Workers list and read the files. Plain JSON Lines is read in parallel, and any other file by one worker.
func Read[T any](s beam.Scope, files Files) (Records, error) {
	s = s.Scope("tidemark.Read")
	reading := settings.Reading{Format: files.Format, TimeUnit: files.TimeUnit, TimeZone: files.TimeZone, TimeFormat: files.TimeFormat, DecimalMark: files.DecimalMark}
	spec, err := record.SpecOf(reflect.TypeFor[T](), reading)
	faults := []error{err, checkRegistered[T](), jobplan.CheckSpelling(reading)}
	if len(files.Inputs) == 0 {
		faults = append(faults, errors.New("Files.Inputs is empty; name a file, a folder or a pattern"))
	}
	var inputs []source.Input
	for _, name := range files.Inputs {
		path, err := storage.Absolute(name)
		inputs, faults = append(inputs, source.Input{Name: name, Path: path}), append(faults, err)
	}
	if err := errors.Join(faults...); err != nil {
		return Records{}, fmt.Errorf("transforms.Read: %w", err)
	}
	pieces := beam.ParDo(s, &listFilesFn{wire.Encode(listing{inputs, spec})}, beam.Impulse(s))
	elements, rejected := beam.ParDo2(s, &readFilesFn[T]{meter: blocks.NewMeter(s)}, beam.Reshuffle(s, pieces))
	return Records{elements, rejected}, nil
}

const (
	// pieceSize is how much of a file one task reads.
	pieceSize = 16 << 20
	// A position is the file's number, and below that so many bits of the offset.
	offsetBits = 42
	mostFiles  = 1 << (63 - offsetBits)
)

type listing struct {
	Inputs []source.Input
	Spec   record.Spec
}

// A piece is a block of a file, or with no Block the whole file.
type piece struct {
	Spec   record.Spec
	File   source.File
	Number int64
	Block  *source.Block
}

type listFilesFn struct{ Listing []byte }

func (f *listFilesFn) ProcessElement(ctx context.Context, _ []byte, emit func([]byte)) error {
	asked, err := wire.Decode[listing](f.Listing)
	if err != nil {
		return err
	}
	files, err := source.List(ctx, asked.Inputs, "")
	if err != nil {
		return cause.Mark(err)
	} else if len(files) > mostFiles {
		return cause.Mark(fmt.Errorf("the input has %d files, over the limit of %d", len(files), mostFiles))
	}
	sample, err := record.TakeSample(ctx, files, asked.Spec)
	if err == nil && len(sample.Present) == 0 {
		err = sample.Require(slices.Concat(asked.Spec.Times, asked.Spec.Labels)...)
	}
	asked.Spec.Units = sample.Units
	for i := 0; i < len(files) && err == nil; i++ {
		var parts []source.Block
		if files[i].Size > pieceSize {
			parts, err = source.Split(ctx, files[i], source.Wanted{Format: asked.Spec.Format}, pieceSize)
		}
		if parts == nil {
			emit(wire.Encode(piece{asked.Spec, files[i], int64(i), nil}))
		}
		for _, block := range parts {
			emit(wire.Encode(piece{asked.Spec, files[i], int64(i), &block}))
		}
	}
	return cause.Mark(err)
}

type readFilesFn[T any] struct {
	Probe watch.Probe
	meter blocks.Meter
}

func (f *readFilesFn[T]) Watch(probe watch.Probe) watch.Role {
	f.Probe = probe
	return watch.Role{Asides: map[int]string{1: watch.Rejected}}
}

func (f *readFilesFn[T]) ProcessElement(ctx context.Context, encoded []byte, emit func(T), reject func(RejectedRecord)) error {
	p, err := wire.Decode[piece](encoded)
	if err != nil {
		return err
	}
	element := new(T)
	decoder, err := record.NewStructDecoder(element, p.Spec)
	if err != nil {
		return err
	}
	var r *source.Reader
	if p.Block != nil {
		r, err = p.Block.Open(ctx)
	} else {
		r, err = source.Stream(ctx, p.File, decoder.Wanted())
	}
	if err != nil {
		return cause.Mark(err)
	}
	defer storage.Release(r)
	// A DoFn has one thread, so another decodes the records while this one emits them.
	batches, spare, stop := make(chan decoded[T], 1), make(chan []T, 4), make(chan struct{})
	defer func() { // Even if a later step panics, the reader must be idle before it is released.
		close(stop)
		for range batches {
		}
	}()
	go decodeAll(p, r, decoder, element, batches, spare, stop)
	for batch := range batches {
		for _, element := range batch.elements {
			emit(element)
		}
		for _, rejected := range batch.rejected {
			f.meter.Count(ctx, "unreadable", 1)
			f.Probe.SetAside(ctx, watch.Rejected, 1)
			reject(rejected)
		}
		spare <- batch.elements[:0]
	}
	return cause.Mark(r.Err())
}

// A batch has up to batchRecords, or ends once they have batchBytes.
const batchRecords, batchBytes = 1024, 1 << 20

type decoded[T any] struct {
	elements []T
	rejected []RejectedRecord
}

// decodeAll sends a reader's records in batches, and closes the channel. Element is the decoder's struct.
func decodeAll[T any](p piece, r *source.Reader, decoder *record.StructDecoder, element *T, batches chan<- decoded[T], spare <-chan []T, stop <-chan struct{}) {
	defer close(batches)
	position := fieldIn[int64](element, record.PositionField(reflect.TypeFor[T]()))
	stamp := fieldIn[eventtime.Stamp](element, record.StampField(reflect.TypeFor[T]()))
	decoder.Use(r.Layout)
	for more := r.Next(); more; {
		var batch decoded[T]
		select {
		case <-stop:
			return
		case batch.elements = <-spare:
		default:
		}
		for n, size := 0, 0; more && n < batchRecords && size < batchBytes; n, more = n+1, r.Next() {
			size += len(r.Raw)
			if err := decoder.Fill(&r.Record); err != nil {
				why := record.RejectionOf(err)
				batch.rejected = append(batch.rejected, RejectedRecord{string(why.Reason), why.Detail, p.File.Name, r.Offset, bytes.Clone(r.Raw)})
				continue
			}
			if position != nil {
				*position = p.Number<<offsetBits | r.Offset
			}
			if stamp != nil {
				*stamp = eventtime.Stamp{Position: p.Number<<offsetBits | r.Offset, Latest: eventtime.BeginningOfTime}
			}
			batch.elements = append(batch.elements, *element)
		}
		batches <- batch
	}
}

// fieldIn gives the address of a struct's field, or nil for the index -1.
func fieldIn[F, T any](element *T, field int) *F {
	if field < 0 {
		return nil
	}
	return reflect.ValueOf(element).Elem().Field(field).Addr().Interface().(*F)
}
