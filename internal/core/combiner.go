package core

import (
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Combiner adds up events where they are read, so that only [Partials] are sent on. That is possible for an event
// whose own watermark settles its verdict, and so not for sessions.
type Combiner[A any] struct {
	Partials[A]
	// Fold has the payload of the batch in hand.
	Fold Fold[A]
	// Times has the time of one event of each partial, by which its windows can be found again.
	Times []int64
	// Spread, unless it is nil, has a share for each row of the batch in hand, and Take combines only events of the same
	// share. So the values of a distinct count can each go to the shard that counts them. Such partials can't be packed.
	Spread []int32
	// SkipsMissed makes Judge keep no partial for the windows that late events have missed.
	SkipsMissed bool

	judge *windowing.Judge
	// open is the tag of the times in alike, which neighbouring events mostly share.
	alike eventtime.Window
	open  keytable.Tag

	// The rows wait for Flush. The first of them have the numbers of their partials, and the rest have queries.
	rows, numbers []int32
	queries       [256]keytable.Query
	// byCode has a key's last partials for even and for odd windows, since events near a window's end alternate.
	byCode     [2][]numberedTag
	dictionary *wire.Strings
}

type numberedTag struct {
	tag    keytable.Tag
	number int32
}

var noTag = keytable.Tag{windowing.NoTime}

// Reset readies c for valid rules, and keeps its memory. It must be the first call.
func (c *Combiner[A]) Reset(rules windowing.Rules, accumulators windowing.Combiner[A]) {
	c.judge, c.alike = windowing.NewJudge(rules), eventtime.Window{}
	c.Partials.Reset(rules.Windows, accumulators)
	c.Empty()
}

// Empty forgets the partials.
func (c *Combiner[A]) Empty() {
	clear(c.values) // They may be a user's, and large.
	c.Partials.Reset(c.windows, c.combiner)
	c.Times, c.dictionary = c.Times[:0], nil
}

// Take combines the events that are ahead of their watermark, and so on time. It leaves the others selected.
func (c *Combiner[A]) Take(e *Events) error {
	behind := e.Rows[:0]
	for rows := e.Rows; len(rows) > 0; {
		if first := rows[0]; !c.Combines(e.Time[first], e.Watermark[first]) {
			behind, rows = append(behind, first), rows[1:]
			continue
		}
		alike := c.countAlike(e, rows)
		c.AddAll(e, rows[:alike], c.open)
		rows = rows[alike:]
	}
	e.Rows = behind
	c.Flush(e)
	return nil
}

// countAlike counts the first of some events, and those after it that are on time in the same windows.
func (c *Combiner[A]) countAlike(e *Events, rows []int32) int {
	times, watermarks, alike := e.Time, e.Watermark, c.alike
	for i := 1; i < len(rows); i++ {
		if t := times[rows[i]]; t < max(watermarks[rows[i]], alike.Start) || t >= alike.End {
			return i
		}
	}
	return len(rows)
}

// Combines reports whether Take would combine an event.
func (c *Combiner[A]) Combines(t, watermark int64) bool {
	return t >= watermark && (c.alike.Start <= t && t < c.alike.End || c.findWindows(t))
}

// shareShift puts a share above the number of windows and the phase, in a tag.
const shareShift = 32

// Combined gives what a partial of Take stands for, by its number in Times.
func (c *Combiner[A]) Combined(n int) (key []byte, share int, value A) {
	key, tag := c.Table.At(n)
	return key, int(tag[1] >> shareShift), c.values[n]
}

// Alike gives the times whose events have the same windows as those of a partial of Take.
func (c *Combiner[A]) Alike(n int) eventtime.Window {
	c.Combines(c.Times[n], c.Times[n])
	return c.alike
}

// findWindows reports whether a time is in any window, and if so sets alike and open.
func (c *Combiner[A]) findWindows(t int64) bool {
	windows, found := c.judge.Ahead(t, eventtime.BeginningOfTime)
	if found {
		c.alike, c.open = c.judge.Alike(), Tag(windows, Open)
	}
	return found
}

// Judge combines the events of bounded input by the phases in which they found their windows, and gives each one's
// verdict. With onePane, an event that corrects a window counts as if that had been open.
func (c *Combiner[A]) Judge(e *Events, onePane bool, judged func(row int32, verdict windowing.Verdict)) {
	var missed []missedWindows
	for _, row := range e.Rows {
		verdict := c.judge.Verdict(e.Time[row], e.Watermark[row])
		judged(row, verdict)
		if !verdict.Open.Empty() {
			c.Add(e, row, Tag(verdict.Open, Open))
		}
		switch {
		case verdict.Closed.Empty():
		case onePane:
			c.Add(e, row, Tag(verdict.Closed, Open))
		default:
			c.Add(e, row, Tag(verdict.Closed, Closed))
		}
		if !verdict.Missed.Empty() && !c.SkipsMissed {
			missed = append(missed, missedWindows{row, verdict.Missed})
		}
	}
	c.Flush(e)
	for _, m := range missed {
		c.grow(c.Table.Number(e.Keys.Of(m.row), Tag(m.windows, Missed)), e.Time[m.row])
	}
	e.Rows = e.Rows[:0]
}

type missedWindows struct {
	row     int32
	windows eventtime.Span
}

// Add adds an event to the partial of its key and a tag, by the next Flush.
func (c *Combiner[A]) Add(e *Events, row int32, tag keytable.Tag) { c.AddAll(e, []int32{row}, tag) }

// Merge is Take for events that have been added up elsewhere. They must be on time, and have the same windows as t.
func (c *Combiner[A]) Merge(key []byte, t int64, value A) {
	c.Combines(t, t)
	n := c.Table.Number(key, c.open)
	c.grow(n, t)
	c.values[n] = c.combiner.Merge(c.values[n], value)
}

// AddAll is Add for several events.
func (c *Combiner[A]) AddAll(e *Events, rows []int32, tag keytable.Tag) {
	if e.Keys.Dictionary != nil && c.Spread == nil {
		c.addByCode(&e.Keys, rows, tag)
		return
	}
	for len(rows) > 0 {
		queries := c.queries[len(c.rows)-len(c.numbers):]
		next := rows[:min(len(rows), len(queries))]
		for i, row := range next {
			queries[i].Set(e.Keys.Of(row), tag[0], tag[1]|c.shareOf(row))
		}
		c.rows, rows = append(c.rows, next...), rows[len(next):]
		if len(next) == len(queries) {
			c.answer()
		}
	}
}

func (c *Combiner[A]) shareOf(row int32) int64 {
	if c.Spread == nil {
		return 0
	}
	return int64(c.Spread[row]) << shareShift
}

func (c *Combiner[A]) addByCode(keys *Keys, rows []int32, tag keytable.Tag) {
	if keys.Dictionary != c.dictionary {
		c.useDictionary(keys.Dictionary)
	}
	byCode, codes, numbers := c.byCode[tag[0]&1], keys.Codes, c.numbers
	for _, row := range rows {
		known := &byCode[codes[row]]
		if known.tag[0] != tag[0] || known.tag[1] != tag[1] {
			*known = numberedTag{tag, int32(c.Table.Number(keys.Of(row), tag))}
		}
		numbers = append(numbers, known.number)
	}
	c.rows, c.numbers = append(c.rows, rows...), numbers
}

func (c *Combiner[A]) useDictionary(dictionary *wire.Strings) {
	c.dictionary = dictionary
	for i := range c.byCode {
		c.byCode[i] = wire.Resized(c.byCode[i], len(dictionary.Bounds))
		for code := range c.byCode[i] {
			c.byCode[i][code].tag = noTag
		}
	}
}

// answer looks the queries up together, so that their waits for memory overlap.
func (c *Combiner[A]) answer() {
	queries := c.queries[:len(c.rows)-len(c.numbers)]
	if len(queries) == 0 {
		return
	}
	c.Table.NumberAll(queries)
	for i := range queries {
		c.numbers = append(c.numbers, int32(queries[i].Number))
	}
}

// Flush must follow Add before the batch's payload changes.
func (c *Combiner[A]) Flush(e *Events) {
	c.answer()
	for i := 0; len(c.values) < c.Table.Len(); i++ {
		c.grow(int(c.numbers[i]), e.Time[c.rows[i]])
	}
	if len(c.rows) > 0 {
		c.Fold.Add(c.values, c.numbers, c.rows)
	}
	c.rows, c.numbers = c.rows[:0], c.numbers[:0]
}

// grow makes the partial with a number, if that is new.
func (c *Combiner[A]) grow(number int, t int64) {
	if number == len(c.values) {
		c.values, c.Times = append(c.values, c.combiner.New()), append(c.Times, t)
	}
}
