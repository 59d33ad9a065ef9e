package operator

import (
	"bytes"
	"context"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// Joins gives each event the fields of its matches before the projection, and after it counts how they fared. Without
// tables, no event has a match.
func Joins(ctx context.Context, p *record.Projection) (before, after core.Operator, err error) {
	if p.Joins == nil {
		return nil, nil, nil
	}
	spec, all := p.Spec(), &joins{Projection: p}
	for i := range p.Joins {
		j := &joiner{Join: &p.Joins[i], events: p, columns: make([]jsonfields.Texts, len(p.Joins[i].Supplied))}
		if spec.JoinTables != nil {
			j.seeksItself = spec.JoinTables[i].Self && j.Form != settings.Lookup
			if j.table, err = loadTable(ctx, spec.JoinTables[i].Path, spec.JoinsLate); err != nil {
				return nil, nil, err
			}
		}
		all.each = append(all.each, j)
	}
	return step(all.match), step(all.count), nil
}

type joins struct {
	*record.Projection
	each []*joiner
	// reached is the rows that were selected when the joins were made.
	reached []int32
}

// A joiner is one join.
type joiner struct {
	*record.Join
	events      *record.Projection
	table       *table
	seeksItself bool

	// The rest is of the batch in hand. A row's cause is 0 if it has a match.
	on            []*jsonfields.Texts
	keys          wire.Strings
	causes        []record.MissCause
	columns       []jsonfields.Texts
	key, unpadded []byte
	// recent has, by the hash of a key, one more than a row with that key.
	recent [512]int32
}

// match supplies no field until every join has its keys, since one may be on a field that another is named after.
func (all *joins) match(e *core.Events) error {
	all.reached = append(all.reached[:0], e.Rows...)
	for _, j := range all.each {
		j.matchAll(e.Rows)
	}
	for _, j := range all.each {
		for n, field := range j.Supplied {
			all.Supply(field, &j.columns[n])
		}
	}
	return nil
}

func (j *joiner) matchAll(rows []int32) {
	size := j.events.Batch.Rows
	j.on, j.causes = j.on[:0], wire.Resized(j.causes, size)
	j.keys.Reset(size)
	for _, field := range j.Keys {
		j.on = append(j.on, j.events.Compared(field))
	}
	for n := range j.columns {
		column := &j.columns[n]
		column.Cells, column.Apart = wire.Resized(column.Cells, size), column.Apart[:0]
		clear(column.Cells)
		if j.table != nil {
			column.Text = j.table.rows
		}
	}
	clear(j.recent[:])
	for _, row := range rows {
		if !j.readKey(row) {
			j.causes[row] = record.NoKey
		} else if j.Form != settings.Lookup || !j.repeat(row) {
			j.causes[row] = j.match(row)
		}
	}
}

// repeat gives an event the outcome of an earlier one in the batch that has its key, if it finds one.
func (j *joiner) repeat(row int32) bool {
	slot := &j.recent[xxh3.Hash(j.key)%uint64(len(j.recent))]
	earlier := *slot - 1
	if earlier < 0 || !bytes.Equal(j.keys.At(earlier), j.key) {
		*slot = row + 1
		return false
	}
	j.causes[row] = j.causes[earlier]
	for n := 0; n < len(j.columns) && j.causes[row] == 0; n++ {
		if !j.supplyKey(row, n) {
			j.columns[n].Cells[row] = j.columns[n].Cells[earlier]
		}
	}
	return true
}

func (j *joiner) match(row int32) record.MissCause {
	fields, cause := j.search(row)
	if fields != nil {
		j.supply(row, fields)
	}
	return cause
}

// readKey reports whether an event has one.
func (j *joiner) readKey(row int32) bool {
	start, valid := len(j.keys.Text), true
	for _, column := range j.on {
		text := column.At(row).Text
		j.keys.Text, valid = record.AppendKeyValue(j.keys.Text, text), valid && record.IsJoinKey(text)
	}
	j.keys.Bounds[row], j.key = wire.Bounds{Start: start, End: len(j.keys.Text)}, j.keys.Text[start:]
	return valid
}

// search gives the encoded fields of an event's match, or why there is none.
func (j *joiner) search(row int32) (fields []byte, cause record.MissCause) {
	t := j.events.ExactTime(row)
	if j.table == nil || t.Millis == record.NoTime && j.Form != settings.Lookup {
		return nil, record.OtherKeys
	}
	self := itself{sought: j.seeksItself}
	if self.sought {
		self.identity, self.byID = j.events.Identity(row)
	}
	if j.Form == settings.Lookup {
		t = wire.Time{}
	}
	for _, payload := range j.table.timely.Search(j.key, t, j.Search()) {
		if identity, fields := splitPayload(payload); !self.is(identity) {
			return fields, 0
		}
	}
	for _, payload := range j.table.late.Search(j.key, t, j.Search()) {
		if identity, _ := splitPayload(payload); !self.is(identity) {
			return nil, record.OnlyLate
		}
	}
	if self.found {
		return nil, record.OnlyItself
	}
	return nil, record.OtherKeys
}

// itself finds an event among the records of its own input, since it never matches itself.
type itself struct {
	identity            uint64
	sought, byID, found bool
}

func (s *itself) is(identity uint64) bool {
	if !s.sought || identity != s.identity {
		return false
	}
	s.found, s.sought = true, s.byID // With no id, another record that is the same is another event.
	return true
}

// supplyKey reports whether a supplied field is one that the join is on, and if so gives it the event's own value.
func (j *joiner) supplyKey(row int32, n int) bool {
	own := slices.Index(j.Keys, j.Supplied[n])
	if own >= 0 {
		j.columns[n].Set(row, j.on[own].At(row))
	}
	return own >= 0
}

// supply points a row's cells into the table.
func (j *joiner) supply(row int32, fields []byte) {
	r, past := wire.NewReader(fields), cap(j.table.rows)-cap(fields)+len(fields)
	for n := range j.Supplied {
		kind, text := jsonfields.Kind(r.Uint()), r.Bytes()
		if j.supplyKey(row, n) {
			continue
		}
		if kind == jsonfields.String && j.Numeric[n] && j.events.DecimalMark() == ',' { // The event's decimal mark is not the match's.
			if _, plain := decimal.Parse(text); plain {
				kind = jsonfields.Number
			}
		}
		end := past - r.Left()
		j.columns[n].Cells[row] = jsonfields.Cell{Start: uint32(end - len(text)), End: uint32(end), Kind: kind}
	}
}

// count leaves out the records that are rejected for their own fields.
func (all *joins) count(e *core.Events) error {
	kept := e.Rows
	for _, row := range all.reached {
		isEvent := len(kept) > 0 && kept[0] == row
		if isEvent {
			kept = kept[1:]
		}
		if !all.IsSound(row) {
			continue
		}
		for _, j := range all.each {
			j.count(row, isEvent)
		}
	}
	return nil
}

func (j *joiner) count(row int32, isEvent bool) {
	if j.causes[row] == 0 {
		j.Counts.Matched++
		return
	}
	j.Counts.Unmatched++
	j.noteMiss(row)
	if !isEvent {
		return
	}
	if aggregate := j.events.LeftOutOf(j.Join, row); aggregate != "" {
		j.Counts.LeftOut++
		if j.Counts.LeftOutOf == "" {
			j.Counts.LeftOutOf = aggregate
		}
	}
}

func (j *joiner) noteMiss(row int32) {
	j.key = j.keys.At(row)
	miss := record.Miss{Cause: j.causes[row], Time: j.events.ExactTime(row)}
	if miss.Cause == record.OtherKeys && j.table != nil {
		var known bool
		miss.Nearest, known = j.table.nearest(j.key, miss.Time)
		if known {
			miss.Cause = record.OutOfReach
		} else if j.Counts.Padded[0] == nil {
			j.findPadded()
		}
	}
	if miss.Cause > j.Counts.Miss.Cause {
		miss.Key = record.KeyValues(j.key)
		j.Counts.Miss = miss
	}
}

func (j *joiner) findPadded() {
	j.unpadded = appendUnpadded(j.unpadded[:0], j.key)
	other := j.table.padded()[string(j.unpadded)]
	if other == nil && len(j.unpadded) < len(j.key) {
		if _, known := j.table.nearest(j.unpadded, wire.Time{}); known {
			other = j.unpadded
		}
	}
	if other != nil {
		j.Counts.Padded = [2][]string{record.KeyValues(j.key), record.KeyValues(other)}
	}
}
