package operator

import (
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
)

// MatchInStream gives an event's match among the records of a stream that were in time. The event has met a late one if that may
// be a better match.
func MatchInStream(records *core.Join, q record.Query) (match record.Payload, metLate bool) {
	match, _ = records.Match(q.Key, q.Time, func(payload []byte) bool {
		if q.Self.Skips(payload) {
			return false
		}
		late := record.Payload(payload).Is(record.Late)
		metLate = metLate || late
		return !late
	})
	return match, metLate
}

// Found has the matches that were found in a stream. An event with none has an empty one.
type Found struct {
	Matches []record.Payload
	// First is the place among them of the batch in hand.
	First int
}

// Match implements [record.Matcher].
func (f *Found) Match(q record.Query) (record.Payload, record.MissCause) {
	if match := f.Matches[f.First+int(q.Row)]; len(match) > 0 {
		return match, 0
	}
	return nil, record.OtherKeys
}
