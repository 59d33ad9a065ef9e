package core

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// naiveMatch goes through the records in their order.
func naiveMatch(records []timeindex.Row, event timeindex.Row, reach timeindex.Reach) (match []byte) {
	var best int64
	for _, r := range records {
		distance := r.Time.Millis - event.Time.Millis
		if reach.Backward {
			distance = -distance
		}
		if bytes.Equal(r.Key, event.Key) && distance >= 0 && distance <= reach.Millis && (match == nil || distance < best || distance == best && reach.Backward) {
			match, best = r.Payload, distance
		}
	}
	return match
}

func TestAJoinMatchesAsIfItHadKeptEveryRecord(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		reach := []timeindex.Reach{{Millis: 20}, {Backward: true, Millis: 20}, {Backward: true, Millis: eventtime.EndOfTime}}[seed%3]
		j, shuffled := NewJoin(reach), seed%2 == 0
		var (
			records  []timeindex.Row
			released int
		)
		for now := int64(0); now < 600; now += 10 {
			step := make([]timeindex.Row, random.IntN(8))
			for i := range step {
				step[i] = timeindex.Row{Key: fmt.Append(nil, random.IntN(6)), Time: wire.Time{Millis: now + random.Int64N(30)}, Payload: fmt.Appendf(nil, "%04d", len(records)+i)}
			}
			records = append(records, step...)
			if shuffled {
				j.Order = bytes.Compare
				random.Shuffle(len(step), func(a, b int) { step[a], step[b] = step[b], step[a] })
			}
			for _, record := range step {
				j.AddRecord(record)
			}
			j.Hold(timeindex.Row{Key: fmt.Append(nil, random.IntN(7)), Time: wire.Time{Millis: now - random.Int64N(40)}})
			j.Release(now-reach.Lookahead(), func(event timeindex.Row) {
				released++
				if got, _ := j.Match(event.Key, event.Time, nil); !bytes.Equal(got, naiveMatch(records, event, reach)) {
					t.Fatalf("seed %d: %+v matched %s, want %s", seed, event, got, naiveMatch(records, event, reach))
				}
			})
			j.KeepFrom(now - 30)
			if random.IntN(10) == 0 {
				restored := NewJoin(reach)
				if err := restored.Restore(j.Snapshot()); err != nil {
					t.Fatal(err)
				}
				j = restored
			}
		}
		if held, _ := j.Len(); held+released != 60 || held > 4 {
			t.Fatalf("seed %d: of 60 events it has released %d and holds %d", seed, released, held)
		}
	}
}

func TestAJoinKeepsNothingOfKeysThatHaveGoneQuiet(t *testing.T) {
	for _, c := range []struct {
		reach timeindex.Reach
		most  int
	}{{timeindex.Reach{Millis: 5}, 0}, {timeindex.Reach{Backward: true, Millis: 5}, 0}, {timeindex.Reach{Backward: true, Millis: eventtime.EndOfTime}, 40}} {
		j := NewJoin(c.reach)
		for now := range int64(5000) {
			j.AddRecord(timeindex.Row{Key: fmt.Append(nil, now%10), Time: wire.Time{Millis: now}})
			j.KeepFrom(now)
		}
		j.KeepFrom(6000)
		if _, records := j.Len(); records > c.most {
			t.Errorf("%+v: it keeps %d records, want at most %d", c.reach, records, c.most)
		}
	}
}
