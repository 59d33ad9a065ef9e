package blocks

import (
	"cmp"
	"context"
	"encoding/binary"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// A Match says how the search for an element's match has ended.
type Match uint8

// The ends of a search. Unknown means that there could be none.
const (
	Matched Match = iota
	Unmatched
	Unknown
)

// String gives the name of its counter.
func (m Match) String() string { return [...]string{"matched", "unmatched", "match_unknown"}[m] }

// A Pair is an encoded element with its match.
type Pair struct {
	Timestamp   int64
	Match       Match
	Left, Right []byte
}

// Pairs builds a report of pairs. The zero value is empty.
type Pairs struct{ data []byte }

// Add takes a pair.
func (p *Pairs) Add(pair Pair) {
	if len(p.data) == 0 {
		p.data = append(p.data, flatFormat)
	}
	p.data = binary.AppendVarint(append(p.data, byte(pair.Match)), pair.Timestamp)
	p.data = wire.AppendBytes(wire.AppendBytes(p.data, pair.Left), pair.Right)
}

// Len is the size of the report so far.
func (p *Pairs) Len() int { return len(p.data) }

// Take gives the report, or nil if it is empty, and starts another.
func (p *Pairs) Take() []byte {
	report := tagged(pairReport, p.data)
	p.data = p.data[:0]
	return report
}

// EachPair visits the pairs of a report, and adds them to the job's metrics.
func EachPair(ctx context.Context, namespace string, report []byte, visit func(Pair) error) error {
	var counts [Unknown + 1]int64
	r, err := openReport(pairReport, report)
	for r.More() && err == nil {
		pair := Pair{Match: Match(r.Uint()), Timestamp: r.Int(), Left: r.Bytes(), Right: r.Bytes()}
		counts[pair.Match]++
		err = cmp.Or(r.Err(), visit(pair))
	}
	for match, n := range counts {
		countIn(ctx, namespace, Match(match).String(), n)
	}
	return err
}
