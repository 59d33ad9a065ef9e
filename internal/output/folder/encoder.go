package folder

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// An Encoder writes the records of a job's files. It is for one goroutine.
type Encoder struct {
	Set *aggregate.Set

	calculator              *Calculator
	keyLabels, columnLabels [][]byte
	days                    [4]dayText
	windows                 *[256]windowText // made when it is first needed, which many encoders of a live job never do
	accumulator             []byte
	// beforeLine is the text of a source in the last file, up to its line number.
	file       string
	beforeLine []byte
}

// A dayText keeps a date's text, which is the slow part of a time's.
type dayText struct {
	start int64
	text  string
}

// A windowText keeps the start of a window's object, which many keys and late events share.
type windowText struct {
	window eventtime.Window
	text   []byte
}

// NewEncoder makes the Encoder of a job's keys and aggregates.
func NewEncoder(p *plan.Plan) *Encoder {
	e := &Encoder{Set: p.Set, calculator: NewCalculator(p)}
	columns := slices.Clone(p.Set.Columns)
	for _, computed := range p.Columns {
		columns = append(columns, computed.Column)
	}
	for _, name := range p.Settings.Keys {
		e.keyLabels = append(e.keyLabels, append(jsonfields.AppendString(nil, name), ':'))
	}
	for _, column := range columns {
		e.columnLabels = append(e.columnLabels, append(jsonfields.AppendString([]byte(","), column.Name), ':'))
	}
	return e
}

// AppendTime appends text, then t in quotes as [timetext.FormatTime] writes it.
func (e *Encoder) AppendTime(dst []byte, text string, t int64) []byte {
	const dayMillis = 24 * 60 * 60 * 1000
	day := &e.days[uint64(t)/dayMillis%uint64(len(e.days))]
	if t < day.start || t >= day.start+dayMillis || day.text == "" {
		midnight := time.UnixMilli(t).UTC().Truncate(24 * time.Hour)
		*day = dayText{midnight.UnixMilli(), midnight.Format(`"2006-01-02T`)}
	}
	ms := uint32(t - day.start)
	h, m, s := ms/3600_000, ms/60_000%60, ms/1000%60
	return append(append(append(dst, text...), day.text...),
		byte('0'+h/10), byte('0'+h%10), ':', byte('0'+m/10), byte('0'+m%10), ':', byte('0'+s/10), byte('0'+s%10),
		'.', byte('0'+ms/100%10), byte('0'+ms/10%10), byte('0'+ms%10), 'Z', '"')
}

// AppendWindow opens an object with a window's bounds.
func (e *Encoder) AppendWindow(dst []byte, window eventtime.Window) []byte {
	if e.windows == nil {
		e.windows = new([256]windowText)
	}
	known := &e.windows[uint64(window.Start)*0x9e3779b97f4a7c15>>56]
	if known.window != window || known.text == nil {
		known.window, known.text = window, e.AppendTime(e.AppendTime(known.text[:0], `{"window_start":`, window.Start), `,"window_end":`, window.End)
	}
	return append(dst, known.text...)
}

// AppendKey appends a further member, the key.
func (e *Encoder) AppendKey(dst, key []byte) []byte {
	dst = append(dst, `,"key":{`...)
	r := wire.NewReader(key)
	for i, label := range e.keyLabels {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(dst, label...)
		if value := r.Bytes(); len(value) == 0 {
			dst = append(dst, "null"...)
		} else {
			dst = jsonfields.AppendString(dst, value)
		}
	}
	return append(dst, '}')
}

// A Pane is a result of the command's aggregates.
type Pane = windowing.Pane[*aggregate.Accumulator]

// AppendPane appends a line of results/.
func (e *Encoder) AppendPane(dst, key []byte, pane Pane) []byte {
	return e.finishPane(e.AppendKey(e.AppendWindow(dst, pane.Window), key), pane)
}

// AppendSession appends a line of results/ for a session that a field names. The
// pane's window runs from its first event time to its last.
func (e *Encoder) AppendSession(dst []byte, id string, pane Pane) []byte {
	if dst = jsonfields.AppendString(append(dst, `{"session_id":`...), id); pane.Retracted {
		return e.finishPane(append(dst, `,"start_tstamp":null,"end_tstamp":null,"total_events":null`...), pane)
	}
	dst = e.AppendTime(e.AppendTime(dst, `,"start_tstamp":`, pane.Window.Start), `,"end_tstamp":`, pane.Window.End)
	return e.finishPane(strconv.AppendInt(append(dst, `,"total_events":`...), pane.Value.Count, 10), pane)
}

func (e *Encoder) finishPane(dst []byte, pane Pane) []byte {
	var results []string
	if e.calculator.Columns != nil && !pane.Retracted {
		results = e.Results(pane.Value)
	}
	for i, label := range e.columnLabels {
		dst = append(dst, label...)
		switch {
		case pane.Retracted:
			dst = append(dst, "null"...)
		case results != nil:
			dst = append(dst, results[i]...)
		default:
			dst = e.Set.AppendResult(dst, pane.Value, i)
		}
	}
	if pane.Revision == 1 && !pane.Retracted && pane.Timing == eventtime.TimingOnTime { // Nearly every pane.
		return append(dst, `,"timing":"`+eventtime.TimingOnTime+`","revision":1,"retracted":false}`+"\n"...)
	}
	dst = append(append(append(dst, `,"timing":"`...), pane.Timing...), `","revision":`...)
	dst = append(strconv.AppendInt(dst, int64(pane.Revision), 10), `,"retracted":`...)
	return append(strconv.AppendBool(dst, pane.Retracted), "}\n"...)
}

// WritePane adds a pane to a file of results/.
func (e *Encoder) WritePane(w *Writer, key []byte, pane Pane) {
	w.Buffer = e.AppendPane(w.Buffer, key, pane)
	w.WroteAbout(pane.Window)
}

// A LateEvent is an event that missed a window.
type LateEvent struct {
	// Arrival is record.NoTime if it isn't known.
	Time, Arrival, Watermark, LateBy int64
	// Key is as record.AppendKeyValue writes it, and Values as package aggregate reads them.
	Key, Values []byte
	// Missed is in order. It is empty only for a record of a join.
	Missed []eventtime.Window
	Source Source
	// Object is the record as a JSON object on one line, and Raw as it was read.
	Object, Raw []byte
	// ID is zero if it has none. Unchecked says that it came after a live job had forgotten the ids of its time.
	ID        wire.Hash
	Unchecked bool
}

// AppendLate appends a line of late/.
func (e *Encoder) AppendLate(dst []byte, late *LateEvent) []byte {
	if dst = e.AppendTime(dst, `{"event_time":`, late.Time); late.Arrival != record.NoTime {
		dst = e.AppendTime(dst, `,"arrival_time":`, late.Arrival)
	}
	dst = append(e.AppendTime(dst, `,"watermark":`, late.Watermark), `,"late_by_ms":`...)
	dst = append(e.AppendKey(strconv.AppendInt(dst, late.LateBy, 10), late.Key), `,"missed":[`...)
	for _, window := range late.Missed {
		dst = append(e.AppendWindow(dst, window), "},"...)
	}
	dst = AppendEvent(e.appendSource(append(bytes.TrimSuffix(dst, []byte(",")), ']'), &late.Source), late.Object, late.Raw)
	if len(late.Values) > 0 {
		dst = appendBase64(dst, `,"values":`, late.Values)
	}
	if late.ID != (wire.Hash{}) {
		dst = appendBase64(dst, `,"id_hash":`, late.ID.Append(nil))
	}
	if late.Unchecked {
		dst = append(dst, `,"unchecked":true`...)
	}
	return append(dst, "}\n"...)
}

// WithMissed gives a line of late/ with other missed windows.
func (e *Encoder) WithMissed(line []byte, missed []eventtime.Window) []byte {
	before, rest, _ := bytes.Cut(line, []byte(`,"missed":[`)) // Any such text in the key has its quotes escaped.
	changed := append(slices.Clip(before), `,"missed":[`...)
	for _, window := range missed {
		changed = append(e.AppendWindow(changed, window), "},"...)
	}
	return append(changed[:len(changed)-1], rest[bytes.IndexByte(rest, ']'):]...)
}

// appendSource is AppendSource, but quotes a file's name only once.
func (e *Encoder) appendSource(dst []byte, source *Source) []byte {
	if source.File == "" || source.Topic != "" {
		return AppendSource(dst, *source)
	}
	if source.File != e.file {
		e.file, e.beforeLine = source.File, bytes.TrimSuffix(AppendSource(e.beforeLine[:0], Source{File: source.File}), []byte("0}"))
	}
	return append(strconv.AppendInt(append(dst, e.beforeLine...), source.Line, 10), '}')
}

// WriteLate adds an event to a file of late/.
func (e *Encoder) WriteLate(w *Writer, late *LateEvent) {
	w.Buffer = e.AppendLate(w.Buffer, late)
	w.WroteAbout(eventtime.Window{Start: late.Missed[0].Start, End: late.Missed[len(late.Missed)-1].End})
}

// AppendEvent appends a further member, the record. One that isn't UTF-8 can't
// be JSON without loss, so its bytes follow.
func AppendEvent(dst, object, raw []byte) []byte {
	if dst = append(dst, `,"event":`...); utf8.Valid(raw) {
		return append(dst, object...)
	}
	return appendBase64(append(dst, string([]rune(string(object)))...), `,"event_base64":`, raw)
}

// AppendRejected appends a line of rejected/.
func AppendRejected(dst []byte, why *record.Rejection, source Source, raw []byte) []byte {
	dst = jsonfields.AppendString(append(dst, `{"reason":`...), why.Reason)
	dst = AppendSource(jsonfields.AppendString(append(dst, `,"detail":`...), why.Detail), source)
	if dst = jsonfields.AppendString(append(dst, `,"record":`...), raw); !utf8.Valid(raw) {
		dst = appendBase64(dst, `,"record_base64":`, raw)
	}
	return append(dst, "}\n"...)
}

// AppendSource appends a further member, the source.
func AppendSource(dst []byte, source Source) []byte {
	return appendSourceObject(append(dst, `,"source":`...), source)
}

func appendSourceObject(dst []byte, source Source) []byte {
	switch {
	case source.Topic != "":
		dst = append(jsonfields.AppendString(append(dst, `{"topic":`...), source.Topic), `,"partition":`...)
		dst = strconv.AppendInt(append(strconv.AppendInt(dst, int64(source.Partition), 10), `,"offset":`...), source.Offset, 10)
	case source.File == "":
		dst = jsonfields.AppendString(append(dst, `{"message_id":`...), source.MessageID)
	default:
		dst = strconv.AppendInt(append(jsonfields.AppendString(append(dst, `{"file":`...), source.File), `,"line":`...), source.Line, 10)
	}
	return append(dst, '}')
}

func appendBase64(dst []byte, label string, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(append(dst, label...), '"'), data), '"')
}
