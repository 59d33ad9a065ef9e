package record

import (
	"encoding/binary"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/expression"
	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/source"
)

// A Stored event is one as it stood before its joins. A projection can make its key and values again, with other matches.
type Stored struct {
	Time wire.Time
	// Spelling is how its file wrote numbers, and Aggregates the version of the job's when it came.
	Spelling   Spelling
	Aggregates int32
	Identity   Identity
	// These are its [Version], if Number isn't nil. One that doesn't count has no fields.
	Effect  Effect
	Content uint64
	Number  decimal.Tuple
	// Fields is encoded.
	Fields []byte
}

// A Spelling has a file's decimal mark, and whether its format has types.
type Spelling byte

// The first byte of a stored event has its spelling, and says which parts follow.
const (
	pointMark = 1 << iota
	commaMark
	typedFormat
	hasNanos
	hasAggregates
	hasIdentity
	identityIsID
	hasVersion

	spellingBits = pointMark | commaMark | typedFormat
)

// storedColumns is the memory of a batch of stored events.
type storedColumns struct {
	// resumed is nil unless the batch in hand is of those.
	resumed []Stored
	own     []jsonfields.Texts
	batch   source.Batch
}

// chooseKept finds the fields that are read after Stamp. A job only ever adds to the end of that list.
func (s *schema) chooseKept() {
	var read []expression.Name
	fields := slices.Clone(s.keys)
	for _, in := range s.inputs {
		fields, read = append(fields, in.field), append(read, s.sources.Of(in.If)...)
	}
	for _, j := range s.Joins {
		fields = append(fields, j.Keys...)
	}
	hides := slices.ContainsFunc(s.Joins, func(j Join) bool { return j.IsNamedAfterItsKey() })
	for _, f := range s.filters {
		if sources := s.sources.Of(f.source); hides || s.readsJoin(sources) {
			read = append(read, sources...)
		}
	}
	for _, m := range s.matches {
		if hides || s.isJoined(m.field) {
			fields = append(fields, m.field)
		}
	}
	for field := range s.computed {
		if s.isJoined(field) {
			fields = append(fields, field)
		}
	}
	for _, field := range slices.DeleteFunc(fields, func(field int) bool { return field < 0 }) {
		read = append(read, s.sources.OfField(s.nameOf(field))...)
	}
	s.keptNames = slices.Clone(s.spec.StoredFields)
	keep := func(names []string, wanted func(string) bool) {
		for _, name := range names {
			if wanted(name) && !slices.Contains(s.keptNames, name) {
				s.keptNames = append(s.keptNames, name)
			}
		}
	}
	keep(s.Fields, func(name string) bool {
		return slices.ContainsFunc(s.Joins, func(j Join) bool { return j.Holds(name) })
	})
	// These are sorted, since their order in Fields depends on the times that a kind of job reads.
	keep(slices.Sorted(slices.Values(s.Fields)), func(name string) bool {
		return slices.ContainsFunc(read, func(n expression.Name) bool { return n.Field == name })
	})
	if s.spec.Arrival != "" {
		keep(s.Fields, func(name string) bool {
			return slices.ContainsFunc(s.sources.OfField(s.spec.Arrival), func(n expression.Name) bool { return n.Field == name })
		})
	}
	for _, name := range s.keptNames {
		if !s.readsJoin([]expression.Name{{Field: name}}) {
			s.kept = append(s.kept, s.ownField(name))
		}
	}
}

// StoredFields gives those that the job stores of its events and their matches, for [settings.Reading].
func (s *schema) StoredFields() []string { return s.keptNames }

// keyReads reports whether the key is made from one of Fields.
func (s *schema) keyReads(name string) bool {
	return slices.ContainsFunc(s.keys, func(key int) bool {
		return slices.ContainsFunc(s.sources.OfField(s.nameOf(key)), func(n expression.Name) bool { return n.Field == name })
	})
}

// AppendStored appends a selected or reached record for [ReadStored]. Of its time it has only the nanoseconds.
func (p *Projection) AppendStored(dst []byte, row int32) []byte {
	first := len(dst)
	dst = append(dst, p.spelling())
	if nanos := p.eventTimes.nanos[row]; nanos != 0 && p.Events.Time[row] != NoTime {
		dst = binary.AppendUvarint(dst, uint64(nanos))
		dst[first] |= hasNanos
	}
	if version := p.spec.AggregateHistory.Version; version != 0 {
		dst = binary.AppendUvarint(dst, uint64(version))
		dst[first] |= hasAggregates
	}
	if p.seeksItself() {
		identity := p.Identity(row)
		dst = binary.LittleEndian.AppendUint64(dst, identity.Hash)
		dst[first] |= hasIdentity
		if identity.ByID {
			dst[first] |= identityIsID
		}
	}
	if p.Versions != nil {
		v := &p.Versions[row]
		dst = wire.AppendBytes(binary.LittleEndian.AppendUint64(append(dst, byte(v.Effect)), v.Content), v.Number)
		dst[first] |= hasVersion
		if v.Effect != Counts {
			return dst
		}
	}
	for _, field := range p.kept {
		dst = appendValue(dst, p.Batch.Columns[p.columns[field].at].Texts().At(row))
	}
	return dst
}

func (p *Projection) seeksItself() bool {
	for i := range p.Joins {
		if p.Joins[i].Self {
			return true
		}
	}
	return false
}

func (p *Projection) spelling() (bits byte) {
	switch p.mark {
	case '.':
		bits = pointMark
	case ',':
		bits = commaMark
	}
	if p.typed {
		bits |= typedFormat
	}
	return bits
}

// ReadStored gives an event that points into data.
func ReadStored(millis int64, data []byte) (s Stored) {
	r := wire.NewReader(data[1:])
	first := data[0]
	s.Time.Millis, s.Spelling = millis, Spelling(first&spellingBits)
	if first&hasNanos != 0 {
		s.Time.Nanos = int32(r.Uint())
	}
	if first&hasAggregates != 0 {
		s.Aggregates = int32(r.Uint())
	}
	if first&hasIdentity != 0 {
		s.Identity = Identity{r.Fixed(), true, first&identityIsID != 0}
	}
	if first&hasVersion != 0 {
		s.Effect, s.Content, s.Number = Effect(r.Uint()), r.Fixed(), r.Bytes()
	}
	s.Fields = data[len(data)-r.Left():]
	return s
}

// Resume begins a batch in place of Stamp. The events must have one spelling, and be at most source.BatchRows.
func (p *Projection) Resume(events []Stored) {
	rows := len(events)
	p.batch.Rows, p.resumed = rows, events
	p.selectAll(&p.batch)
	spelling := events[0].Spelling
	p.mark, p.typed = [...]byte{0, '.', ',', 0}[spelling&(pointMark|commaMark)], spelling&typedFormat != 0
	p.own = wire.Resized(p.own, len(p.Fields))
	for i := range p.own {
		column := &p.own[i]
		column.Text, column.Cells = column.Text[:0], wire.Resized(column.Cells, rows)
		clear(column.Cells)
		p.Supply(len(p.computed)+i, column)
	}
	times := &p.eventTimes
	times.millis, times.nanos = wire.Resized(times.millis, rows), wire.Resized(times.nanos, rows)
	for row := range events {
		times.millis[row], times.nanos[row] = events[row].Time.Millis, events[row].Time.Nanos
		fields := wire.NewReader(events[row].Fields)
		for _, field := range p.kept {
			p.own[field-len(p.computed)].Copy(int32(row), ReadValue(&fields))
		}
	}
	p.Events.Time, p.Moving = times.millis, p.Moving[:0]
	p.forgetColumns()
}

// StoredArrivals gives the arrivals of a resumed batch, by row. An event that was stored without one has NoTime.
func (p *Projection) StoredArrivals() []int64 {
	p.readTime(p.arrival, lenient, &p.arrivalTimes)
	return p.arrivalTimes.millis
}

// Holds reports whether any field of a stored event is forgotten.
func (s *schema) Holds(event Stored, forgotten func(field string, text []byte) bool) bool {
	fields := wire.NewReader(event.Fields)
	return slices.ContainsFunc(s.kept, func(field int) bool { return forgotten(s.nameOf(field), ReadValue(&fields).Text) })
}

// AppendObject appends a stored event's fields as a JSON object, which stands for its record.
func (s *schema) AppendObject(dst []byte, event Stored) []byte {
	fields, start := wire.NewReader(event.Fields), len(dst)
	dst = append(dst, '{')
	for _, field := range s.kept {
		value := ReadValue(&fields)
		if len(value.Text) == 0 {
			continue
		}
		if len(dst) > start+1 {
			dst = append(dst, ',')
		}
		dst = append(jsonfields.AppendString(dst, s.nameOf(field)), ':')
		if value.Kind == jsonfields.String {
			dst = jsonfields.AppendString(dst, string(value.Text))
		} else {
			dst = append(dst, value.Text...)
		}
	}
	return append(dst, '}')
}
