package sides

import (
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/batch/join"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/operator"
	"github.com/tidemark-stream/tidemark/internal/output/erase"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
)

// A Decoder makes the records of a join out of messages. It is for one goroutine.
type Decoder struct {
	*record.JoinSide
	job     Job
	number  int
	join    settings.Join
	erased  *erase.Stored
	encoder *folder.Encoder

	report          Report
	scanned         folder.Scanned
	payload, object []byte
}

// NewDecoder takes the place of a join.
func (j Job) NewDecoder(number int) (*Decoder, error) {
	d := &Decoder{job: j, number: number, join: j.Plan.Joins[number], erased: j.Erased(), encoder: folder.NewEncoder(j.Plan)}
	spec, self := j.Spec(record.Whole), j.Sides[number].Self
	own, err := record.SideSpec(spec, d.join, self)
	if err == nil {
		d.JoinSide, err = record.NewJoinSide(spec, d.join, self, own)
	}
	return d, err
}

// Number is the place of its join.
func (d *Decoder) Number() int { return d.number }

// project runs a batch, and accounts for the messages that are no records.
func (d *Decoder) project(b *stream.Batch, picked *source.Batch, now int64, skipped []int32) {
	if d.join.CanBeLate() {
		d.Now = now
	}
	d.Run(picked)
	news := d.report.Of(d.number)
	d.Rejected = slices.DeleteFunc(d.Rejected, func(r record.Rejected) bool { return slices.Contains(skipped, r.Row) })
	news.Add(folder.Tally{Read: int64(b.Rows), Filtered: int64(d.Filtered()), Rejected: int64(len(d.Rejected))})
	for _, rejected := range d.Rejected {
		m := b.Message(rejected.Row)
		origin, _ := m.Origin()
		d.setAside(folder.Rejected, folder.AppendRejected(nil, rejected.Rejection, origin, m.Data), eventtime.Window{})
	}
}

func (d *Decoder) setAside(area folder.Area, line []byte, about eventtime.Window) {
	if !d.erased.Line(d.number, area, line) {
		d.report.Pending.AddLine(area, d.join.Name, line, about)
	}
}

// row gives a record that can match an event. It lasts until the next.
func (d *Decoder) row(n int32, flags record.Flags) (row timeindex.Row, keep bool) {
	if !d.HasKey(n) {
		return row, false
	}
	row = operator.RowOf(d.JoinSide, d.payload[:0], n, flags)
	d.payload = row.Payload
	keep, _ = d.erased.Row(d.number, &row)
	if news := d.report.Of(d.number); keep && news.Key == nil {
		news.Key = record.KeyValues(row.Key)
	}
	return row, keep
}

// TakeOwn gives the records among a batch of the job's own input, which has been picked with the decoder's Names too. They move no
// watermark, and none is late, since the events are as far behind as they are.
func (d *Decoder) TakeOwn(b *stream.Batch, picked *source.Batch, now int64, give func(message int32, record timeindex.Row)) {
	d.project(b, picked, now, nil)
	d.report.Of(d.number).OnTime += int64(len(d.Events.Rows))
	for _, n := range d.Events.Rows {
		if row, keep := d.row(n, 0); keep {
			give(n, row)
		}
	}
}

// takeOther judges each record by its own input's watermark, and moves that.
func (d *Decoder) takeOther(b *stream.Batch, picked *source.Batch, give func(timeindex.Row)) {
	d.project(b, picked, time.Now().UnixMilli(), nil)
	rules, news := d.job.Plan.Rules, d.report.Of(d.number)
	for _, n := range d.Events.Rows {
		t, watermark, flags := d.Events.Time[n], rules.Watermark(b.Latest), record.Flags(0)
		switch {
		case t >= watermark || !d.join.CanBeLate():
			news.OnTime++
		case rules.Death(t) >= watermark:
			news.Corrected++
		default:
			news.Late, flags = news.Late+1, record.Late
			d.setLate(b.Message(n), n, watermark)
		}
		if d.join.CanBeLate() || t <= time.Now().UnixMilli() { // A table may have a row for the future.
			b.Count(n, t)
		}
		if row, keep := d.row(n, flags); keep {
			give(row)
		}
	}
}

func (d *Decoder) setLate(m *stream.Message, n int32, watermark int64) {
	t := d.Events.Time[n]
	origin, _ := m.Origin()
	d.object = d.Batch.AppendObject(d.object[:0], n)
	late := folder.LateEvent{
		Time: t, Arrival: m.Arrival, Watermark: watermark, LateBy: watermark - d.job.Plan.Rules.Death(t), Source: origin, Object: stream.OneLine(d.object), Raw: m.Data,
	}
	d.setAside(folder.Late, d.encoder.AppendLate(nil, &late), eventtime.Window{Start: t, End: t + 1})
}

// Finish gives what there is to tell of the messages since it was last called.
func (d *Decoder) Finish() Report {
	r := d.report
	d.report = Report{}
	if len(r.Joins) == 0 {
		return r
	}
	d.scanned.Finish(d.Projection)
	seen := d.Seen()
	news := r.Of(d.number)
	news.Missing = slices.DeleteFunc(slices.Clone(d.Required), func(name string) bool { return slices.Contains(seen, name) })
	d.scanned.Seen, d.scanned.AmbiguousTimes = nil, 0 // A count would make a new note of each batch.
	for _, warning := range join.Ambiguities(d.join, d.scanned, d.job.Plan.Settings.TimeZone) {
		if d.erased == nil || !d.erased.Text([]byte(warning)) {
			r.Warnings = append(r.Warnings, warning)
		}
	}
	return r
}

// OwnDecoders gives those of the joins whose other input is the job's own, and adds their fields to the events'.
func (j Job) OwnDecoders(events []string) (decoders []*Decoder, fields []string, _ error) {
	fields = slices.Clone(events)
	for number, side := range j.Sides {
		if side.Kind != folder.OwnStream {
			continue
		}
		d, err := j.NewDecoder(number)
		if err != nil {
			return nil, nil, err
		}
		decoders = append(decoders, d)
		fields = append(fields, slices.DeleteFunc(slices.Clone(d.Names()), func(name string) bool { return slices.Contains(fields, name) })...)
	}
	return decoders, fields, nil
}
