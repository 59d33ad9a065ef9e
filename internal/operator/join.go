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

// Joins gives each event the fields of its matches before the projection, and after it counts how they fared.
func Joins(ctx context.Context, p *record.Projection) (before, after core.Operator, err error) {
	if p.Joins == nil {
		return nil, nil, nil
	}
	spec, all := p.Spec(), &joins{Projection: p}
	if spec.Stage == record.BeforeJoins {
		return step(all.readKeys), nil, nil
	}
	for i := range p.Joins {
		j := &joiner{Join: &p.Joins[i], events: p, columns: make([]jsonfields.Texts, len(p.Joins[i].Supplied))}
		if spec.JoinTables != nil && spec.JoinTables[i].Path != "" {
			if j.Records, err = loadTable(ctx, spec.JoinTables[i].Path, j.Search(), spec.JoinsLate); err != nil {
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
	// erased is the rows that have matched a record with that flag.
	erased []int32
}

// A joiner is one join.
type joiner struct {
	*record.Join
	events *record.Projection

	// The rest is of the batch in hand.
	on            []*jsonfields.Texts
	columns       []jsonfields.Texts
	key, unpadded []byte
	// recent has, by the hash of a key, one more than a row with that key.
	recent [512]int32
}

func (all *joins) readKeys(*core.Events) error {
	for i := range all.Joins {
		all.ReadJoinKeys(&all.Joins[i])
	}
	return nil
}

// match supplies no field until every join has its keys, since one may be on a field that another is named after.
func (all *joins) match(e *core.Events) error {
	all.erased = all.erased[:0]
	for _, j := range all.each {
		all.ReadJoinKeys(j.Join)
		j.matchAll(e.Rows, &all.erased)
	}
	for _, j := range all.each {
		for n, field := range j.Supplied {
			all.Supply(field, &j.columns[n])
		}
	}
	if len(all.erased) > 0 {
		e.Rows = slices.DeleteFunc(e.Rows, func(row int32) bool { return slices.Contains(all.erased, row) })
	}
	return nil
}

func (j *joiner) matchAll(rows []int32, erased *[]int32) {
	size := j.events.Batch.Rows
	j.on, j.Causes = j.on[:0], wire.Resized(j.Causes, size)
	for _, field := range j.Keys {
		j.on = append(j.on, j.events.Compared(field))
	}
	for n := range j.columns {
		column := &j.columns[n]
		column.Text, column.Cells, column.Apart = column.Text[:0], wire.Resized(column.Cells, size), column.Apart[:0]
		clear(column.Cells)
	}
	clear(j.recent[:])
	if table, inTable := j.Records.(*Table); inTable {
		table.timely.Prefetch(&j.EventKeys, rows)
	}
	known := len(*erased)
	for _, row := range rows {
		j.key = j.EventKeys.At(row)
		if len(j.key) == 0 {
			j.Causes[row] = record.NoKey
			continue
		}
		if j.Form == settings.Lookup && len(*erased) == known && j.repeat(row) {
			continue
		}
		var match record.Payload
		match, j.Causes[row] = j.search(row)
		if match == nil {
			continue
		}
		j.supply(row, match.Fields())
		if match.Is(record.Erased) {
			*erased = append(*erased, row)
		}
	}
}

// repeat gives an event the outcome of an earlier one in the batch that has its key, if it finds one.
func (j *joiner) repeat(row int32) bool {
	slot := &j.recent[xxh3.Hash(j.key)%uint64(len(j.recent))]
	earlier := *slot - 1
	if earlier < 0 || !bytes.Equal(j.EventKeys.At(earlier), j.key) {
		*slot = row + 1
		return false
	}
	j.Causes[row] = j.Causes[earlier]
	for n := 0; n < len(j.columns) && j.Causes[row] == 0; n++ {
		if !j.supplyKey(row, n) {
			j.columns[n].Cells[row] = j.columns[n].Cells[earlier]
		}
	}
	return true
}

func (j *joiner) search(row int32) (record.Payload, record.MissCause) {
	q := record.Query{Row: row, Key: j.key}
	if j.Form != settings.Lookup {
		q.Time = j.events.ExactTime(row)
	}
	if j.Records == nil || q.Time.Millis == record.NoTime {
		return nil, record.OtherKeys
	}
	if j.Self {
		q.Self = j.events.Identity(row)
	}
	return j.Records.Match(q)
}

// supplyKey reports whether a supplied field is one that the join is on, and if so gives it the event's own value.
func (j *joiner) supplyKey(row int32, n int) bool {
	own := slices.Index(j.Keys, j.Supplied[n])
	if own >= 0 {
		j.columns[n].Set(row, j.on[own].At(row))
	}
	return own >= 0
}

func (j *joiner) supply(row int32, fields []byte) {
	r := wire.NewReader(fields)
	for n := range j.Supplied {
		value := record.ReadValue(&r)
		if j.supplyKey(row, n) {
			continue
		}
		if value.Kind == jsonfields.String && j.Numeric[n] && j.events.DecimalMark() == ',' { // The event's decimal mark is not the match's.
			if _, plain := decimal.Parse(value.Text); plain {
				value.Kind = jsonfields.Number
			}
		}
		j.columns[n].Copy(row, value)
	}
}

// count leaves out the records that are rejected for their own fields.
func (all *joins) count(e *core.Events) error {
	kept := e.Rows
	for _, row := range all.Reached {
		isEvent := len(kept) > 0 && kept[0] == row
		if isEvent {
			kept = kept[1:]
		}
		for _, j := range all.each {
			j.count(row, isEvent)
		}
	}
	return nil
}

func (j *joiner) count(row int32, isEvent bool) {
	if j.Causes[row] == 0 {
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
	j.key = j.EventKeys.At(row)
	miss := record.Miss{Cause: j.Causes[row], Time: j.events.ExactTime(row)}
	if table, inTable := j.Records.(*Table); inTable && miss.Cause == record.OtherKeys {
		var known bool
		miss.Nearest, known = table.nearest(j.key, miss.Time)
		if known {
			miss.Cause = record.OutOfReach
		} else if j.Counts.Padded[0] == nil {
			j.findPadded(table)
		}
	}
	if miss.Cause > j.Counts.Miss.Cause {
		miss.Key = record.KeyValues(j.key)
		j.Counts.Miss = miss
	}
}

func (j *joiner) findPadded(table *Table) {
	j.unpadded = appendUnpadded(j.unpadded[:0], j.key)
	other := table.padded()[string(j.unpadded)]
	if other == nil && len(j.unpadded) < len(j.key) {
		if _, known := table.nearest(j.unpadded, wire.Time{}); known {
			other = j.unpadded
		}
	}
	if other != nil {
		j.Counts.Padded = [2][]string{record.KeyValues(j.key), record.KeyValues(other)}
	}
}
