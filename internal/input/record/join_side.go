package record

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/base/expression"
	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A JoinSide is the projection of a join's other input.
type JoinSide struct {
	*Projection
	// Required names the fields that some record must have, and Condition those that the join's if reads.
	Required  []string
	Condition []expression.Name
	// Self says that the records are the job's events too.
	Self bool

	// supplied has the number of each field that a match gives, or -1 for the match itself.
	supplied []int
	numeric  []bool
	// events is nil unless the records must be told by the job's id.
	events *Projection
	values []jsonfields.Value
}

// SideSpec gives the spec of a join's other input. Self says that it is the job's own input, and so is spelled as that is.
func SideSpec(job Spec, join settings.Join, self bool) (side Spec, err error) {
	events, err := NewProjection(job)
	if err != nil {
		return side, err
	}
	side.Reading = settings.Reading{Time: join.At, Keys: join.Other, TimeUnit: job.TimeUnit, TimeZone: job.TimeZone, TimeFormat: job.TimeFormat, MaxFuture: job.MaxFuture, Now: job.Now}
	side.UnitBySize, side.TimeOperands = job.UnitBySize, slices.Sorted(maps.Keys(sideTimeFields(events.timeFields, join)))
	if !join.CanBeLate() { // A table may have a row for the future, and has no watermark for that to move.
		side.Now = settings.Instant{}
	}
	j := events.Joins[slices.IndexFunc(events.Joins, func(j Join) bool { return j.Name == join.Name })]
	for i, field := range j.Supplied {
		own := sideName(join, events.nameOf(field))
		side.Picked = append(side.Picked, own)
		if own != "" && j.Numeric[i] {
			side.Numbers = append(side.Numbers, own)
		}
	}
	read := slices.Concat([]string{join.At}, join.Other, side.Picked)
	if join.If != "" {
		side.Filters = []string{join.If}
		for _, name := range expression.Names(join.If, events.sources.Computes) {
			read = append(read, name.Field)
		}
	}
	if self {
		read = slices.DeleteFunc(read, func(name string) bool { return events.readsJoin(events.sources.OfField(name)) })
		side.Format, side.Pattern, side.Records, side.DecimalMark, side.Fields = job.Format, job.Pattern, job.Records, job.DecimalMark, job.FieldsBehind(read)
	}
	own := join.Reading
	side.Format, side.Fields = cmp.Or(own.Format, side.Format), slices.Concat(side.Fields, own.Fields)
	if own.TimeUnit != "" {
		side.TimeUnit, side.UnitBySize = own.TimeUnit, false
	}
	return side, nil
}

// sideName gives the other input's name for a joined field, or "" for the match itself.
func sideName(join settings.Join, name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, join.Name), ".")
}

// NewJoinSide takes what [SideSpec] took and gave.
func NewJoinSide(job Spec, join settings.Join, self bool, side Spec) (*JoinSide, error) {
	events, err := NewProjection(job)
	if err != nil {
		return nil, err
	}
	p, err := NewProjection(side)
	if err != nil {
		return nil, err
	}
	if p.time != nil {
		p.time.bySize = side.UnitBySize
	}
	for i := range p.Fields { // Even a field that the condition provides for may turn out to be a mistake.
		p.columns[len(p.computed)+i].seen = false
	}
	s := &JoinSide{Projection: p, Required: slices.Clone(join.Other), Self: self, supplied: p.fields(side.Picked)}
	for _, name := range side.Picked {
		s.numeric = append(s.numeric, slices.Contains(side.Numbers, name))
		joined := join.Name + "." + name
		if name != "" && !slices.Contains(events.providedFor, joined) && !slices.Contains(join.On, joined) {
			s.Required = append(s.Required, name)
		}
	}
	s.Required = slices.DeleteFunc(s.Required, p.sources.Computes)
	if join.If != "" {
		s.Condition = p.sources.Of(join.If)
	}
	if self && events.ids != nil {
		s.events = events
	}
	return s, nil
}

// Names gives the fields that a batch must have.
func (s *JoinSide) Names() []string {
	if s.events == nil {
		return s.Fields
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Fields, s.events.Fields))))
}

// Run projects a batch.
func (s *JoinSide) Run(batch *source.Batch) {
	s.Stamp(batch)
	s.Project()
	if s.events != nil {
		s.events.Stamp(batch)
	}
}

// Read projects each batch of a file, and then calls each.
func (s *JoinSide) Read(ctx context.Context, file source.File, each func() error) error {
	return source.EachBatch(ctx, file, s.Wanted(), s.Names(), func(batch *source.Batch) error {
		s.Run(batch)
		return each()
	})
}

// Key gives that by which events find a record.
func (s *JoinSide) Key(row int32) []byte {
	if s.keys == nil {
		return onlyKey
	}
	return s.Events.Keys.Of(row)
}

// AppendPayload appends a record's. A folder remembers the hash of those, so their encoding must not change.
func (s *JoinSide) AppendPayload(dst []byte, row int32, flags Flags) Payload {
	if s.Self {
		dst = binary.LittleEndian.AppendUint64(append(dst, byte(flags|identified)), s.identityAsEvent(row))
	} else {
		dst = append(dst, byte(flags))
	}
	s.values = s.appendSupplied(s.values[:0], row)
	for _, value := range s.values {
		dst = appendValue(dst, value)
	}
	return append(dst, 0)
}

// HasKey reports whether a record can match any event.
func (s *JoinSide) HasKey(row int32) bool {
	for _, field := range s.keys {
		if !IsJoinKey(s.Compared(field).At(row).Text) {
			return false
		}
	}
	return true
}

var matched = jsonfields.Value{Text: []byte("true"), Kind: jsonfields.String}

// appendSupplied appends what a record gives the events that it matches, in the order of [Join.Supplied].
func (s *JoinSide) appendSupplied(values []jsonfields.Value, row int32) []jsonfields.Value {
	for i, field := range s.supplied {
		value := matched
		if field >= len(s.computed) && slices.Contains(s.keys, field) {
			value = s.Compared(field).At(row)
		} else if field >= 0 {
			value = s.valueAt(field, row)
		}
		if s.mark == ',' && s.numeric[i] {
			if number, err := parseNumber(value, s.mark); err == nil {
				value = jsonfields.Value{Text: number.AppendText(nil), Kind: jsonfields.Number}
			}
		}
		values = append(values, value)
	}
	return values
}

// identityAsEvent goes by the id only where the job would. A record that its filter drops is no copy of an event, though
// it may have the same id, as an "opened" has that of its notification.
func (s *JoinSide) identityAsEvent(row int32) uint64 {
	if s.events != nil {
		if _, passes := slices.BinarySearch(s.events.Events.Rows, row); passes {
			return s.events.Identity(row).Hash
		}
	}
	return s.contentOf(row)
}
