package record

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/internal/base/expression"
	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A Join is what a projection knows of one: which fields an operator must match by, and which it must supply.
type Join struct {
	settings.Join
	// Keys has the numbers of the fields that the join is on, and Supplied those of the fields that a match gives.
	Keys, Supplied []int
	// Numeric says of each of Supplied whether the job reads it as a number.
	Numeric []bool
	// Records is nil while no event has a match. Self says that some of them are events of the job too.
	Records Matcher
	Self    bool
	// These are of the batch in hand. A row's cause is 0 if it has a match.
	EventKeys wire.Strings
	Causes    []MissCause
	// Counts is for the operator to keep.
	Counts JoinCounts

	// reserved has the fields that no event may have.
	reserved []int
	// needy has the aggregates' inputs that read the join, and don't provide for an event with no match.
	needy []needyInput
}

// A Matcher has the records of a join's other input.
type Matcher interface {
	// Match gives the fields of an event's match, as [JoinSide.AppendPayload] wrote them, or why there is none.
	Match(Query) (Payload, MissCause)
}

// A Query is an event that seeks its match.
type Query struct {
	Row  int32
	Key  []byte
	Time wire.Time
	Self Identity
}

// An Identity tells an event, and with an id its copies, among the records of a join with its own input.
type Identity struct {
	Hash uint64
	// Known is false in any other join.
	Known, ByID bool
}

// addJoins must come after every other field has been named.
func (s *schema) addJoins(joins []settings.Join) {
	for _, join := range joins {
		s.Joins = append(s.Joins, Join{Join: join, Keys: s.fields(join.On)})
	}
	s.chooseKept()
	numeric := s.Wanted().Numeric
	for i := range s.Joins {
		j := &s.Joins[i]
		for _, name := range s.keptNames {
			if j.Holds(name) {
				j.Supplied, j.Numeric = append(j.Supplied, s.ownField(name)), append(j.Numeric, slices.Contains(numeric, name))
			}
		}
		j.Self = i < len(s.spec.JoinTables) && s.spec.JoinTables[i].Self && j.Form != settings.Lookup
		if !j.IsNamedAfterItsKey() {
			j.reserved = append([]int{s.ownField(j.Name)}, j.Supplied...)
		}
		for _, name := range s.JoinedFields(j.Join) {
			if !slices.Contains(s.optional, name) {
				s.optional = append(s.optional, name)
			}
		}
		j.needy = s.needyInputs(j.Join)
	}
	if joins != nil {
		s.markJoined()
	}
}

// JoinedFields gives those of Fields that come from a join, and not from the events.
func (s *schema) JoinedFields(join settings.Join) []string {
	return slices.DeleteFunc(slices.Clone(s.Fields), func(name string) bool { return !join.Holds(name) || slices.Contains(join.On, name) })
}

// hidesOwnFields reports whether a join supplies a field that it is on. An event with no match then loses that field.
func (s *schema) hidesOwnFields() bool {
	for i := range s.Joins {
		if s.Joins[i].reserved == nil {
			return true
		}
	}
	return false
}

// readsJoin reports whether any of the fields has no value until the joins have been made.
func (s *schema) readsJoin(sources []expression.Name) bool {
	return slices.ContainsFunc(sources, func(source expression.Name) bool {
		return slices.ContainsFunc(s.Joins, func(j Join) bool { return j.Holds(source.Field) && !slices.Contains(j.On, source.Field) })
	})
}

func (s *schema) isJoined(field int) bool {
	return field >= 0 && s.readsJoin(s.sources.OfField(s.nameOf(field)))
}

// markJoined finds what must wait for the joins.
func (s *schema) markJoined() {
	for i := range s.computed {
		s.computed[i].joined = s.isJoined(i)
	}
	for i := range s.matches {
		s.matches[i].joined = s.isJoined(s.matches[i].field)
	}
	for _, f := range s.filters {
		f.joined = s.readsJoin(s.sources.Of(f.source))
	}
	for i := range s.inputs {
		in := &s.inputs[i]
		in.joined = s.isJoined(in.field)
		if in.restriction != nil {
			in.restriction.joined = s.readsJoin(s.sources.Of(in.If))
			in.joined = in.joined || in.restriction.joined
		}
	}
}

// checkReserved rejects a record at once, whatever the filters would say.
func (p *Projection) checkReserved() {
	for i := range p.Joins {
		for _, field := range p.Joins[i].reserved {
			if p.Batch.Having(p.columns[field].at) == 0 {
				continue
			}
			why := &Rejection{BadValue, fmt.Sprintf("it has a field %s of its own, which the join %s would hide; give the join another name", p.nameOf(field), p.Joins[i].Name)}
			p.Events.Rows = slices.DeleteFunc(p.Events.Rows, func(row int32) bool {
				hidden := p.Texts(field).At(row).Kind != jsonfields.Missing
				if hidden {
					p.Rejected = append(p.Rejected, Rejected{row, why})
				}
				return hidden
			})
			p.sortRejected()
		}
	}
}

// Matches has a bit for each of the first 64 joins in which an event has a match.
func (p *Projection) Matches(row int32) (bits uint64) {
	for i := range p.Joins {
		if p.Joins[i].Causes[row] == 0 {
			bits |= 1 << i
		}
	}
	return bits
}

// DecimalMark gives that of the batch in hand, or 0.
func (p *Projection) DecimalMark() byte { return p.mark }

// Identity gives an event's.
func (p *Projection) Identity(row int32) Identity {
	if p.resumed != nil {
		return p.resumed[row].Identity
	}
	id := p.ID(row)
	if p.Events.ID == nil && p.Versions != nil {
		id = p.Versions[row].ID
	}
	if id != (wire.Hash{}) {
		return Identity{id.Lo, true, true}
	}
	return Identity{p.contentOf(row), true, false}
}

// onlyKey is that of every event and record in a join with no key.
var onlyKey = AppendKeyValue(nil, nil)

// ReadJoinKeys makes the keys by which the selected events seek their matches. An event with none gets an empty one. It
// must come before any join has supplied a field.
func (p *Projection) ReadJoinKeys(j *Join) {
	p.parts = p.parts[:0]
	for _, field := range j.Keys {
		p.parts = append(p.parts, p.Compared(field))
	}
	j.EventKeys.Reset(p.Batch.Rows)
	text := j.EventKeys.Text
	for _, row := range p.Events.Rows {
		start := len(text)
		if j.Keys == nil {
			text = append(text, onlyKey...)
		}
		for _, part := range p.parts {
			value := part.At(row).Text
			if !IsJoinKey(value) {
				text = text[:start]
				break
			}
			text = AppendKeyValue(text, value)
		}
		j.EventKeys.Bounds[row] = wire.Bounds{Start: start, End: len(text)}
	}
	j.EventKeys.Text = text
}

// contentOf is the same for records whose text is.
func (p *Projection) contentOf(row int32) uint64 {
	return xxh3.Hash(bytes.TrimSpace(p.Batch.Raw(row)))
}

// IsSound reports whether a row has no fault of its own. It is for after Project.
func (p *Projection) IsSound(row int32) bool { return !p.faults[row].own }

// wordsForNoKey leaves out those words for no number that may be a key, such as NA for Namibia.
var wordsForNoKey = bytes.Fields([]byte(`null \n undefined <null> (null) <na> #n/a ` + nilUUID))

// IsJoinKey is false for what many unrelated records have in place of a key.
func IsJoinKey(text []byte) bool {
	if len(text) > 0 && '1' <= text[0] && text[0] <= '9' {
		return true
	}
	text = bytes.TrimSpace(text)
	for _, word := range wordsForNoKey {
		if len(word) == len(text) && bytes.EqualFold(word, text) {
			return false
		}
	}
	return len(text) > 0
}
