package main

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-stream/tidemark/testing/internal/synthetic"
)

// libraryStream runs the user's program until its hours have so many events.
func (k *kafkaBench) libraryStream(program, topic string, events int, healFor time.Duration) *trial {
	return &trial{command: []string{
		program, "--broker", k.broker, "--topic", topic, "--events", strconv.Itoa(events), "--lateness", noneLate.String(), "--output", minutesName, "--heal-for", healFor.String(),
	}}
}

const month = 30 * 24 * time.Hour

// withLate dates one event in a hundred from 2 to 62 minutes behind the watermark, and counts those.
func withLate(events int, late *int) iter.Seq[synthetic.Event] {
	return func(yield func(synthetic.Event) bool) {
		random, n := rand.New(rand.NewPCG(1, 1)), 0
		for e := range (synthetic.Stream{Events: events}).All() {
			if n++; n > 1000 && random.IntN(100) == 0 { // A partition's first events can't be late.
				e.Time = e.Time.Add(-noneLate - 2*time.Minute - time.Duration(random.Int64N(int64(time.Hour))))
				*late++
			}
			if !yield(e) {
				return
			}
		}
	}
}

func byUser(e synthetic.Event) int { return e.User }

func healingRate(k *kafkaBench) error {
	var late int
	program, err := k.build("testing/bench/topic")
	_, topicErr := kadm.NewClient(k.client).CreateTopic(k.ctx, 1, 1, nil, minutesName)
	if err := errors.Join(err, topicErr, k.produce("late", withLate(k.events, &late), byUser)); err != nil {
		return err
	}
	without, with := k.libraryStream(program, "late", k.events-late, 0), k.libraryStream(program, "late", k.events, month)
	if err := k.inTurn(without, with); err != nil {
		return err
	}
	speed := speedInPairs(with, without)
	k.row("1% of the elements are late, and are dropped", without.cost().timeAndMemory(), "")
	k.row("they heal their minutes and hours", with.cost().timeAndMemory()+"; its rate is "+speed.String(), verdict("0.7×", speed.median >= 0.7))
	return nil
}

// spread has about one event of each key in a minute.
func spread(events int) synthetic.Stream {
	return synthetic.Stream{Events: events, Spacing: 60 * time.Millisecond}
}

func healingMemory(k *kafkaBench) error {
	program, err := k.build("testing/bench/topic")
	// Under about a million events, a run ends before the backlog has filled its buffers, with or without healing.
	few, many := k.events/5, 2*k.events
	if err := errors.Join(err, k.fill("few", spread(few)), k.fill("many", spread(many))); err != nil {
		return err
	}
	short, long := k.libraryStream(program, "few", few, month), k.libraryStream(program, "many", many, month)
	if err := k.inTurn(short, long); err != nil {
		return err
	}
	growth := float64(long.cost().memory) / float64(short.cost().memory)
	k.row("a fifth of the events, most in a window of their own", short.cost().timeAndMemory(), "")
	k.row("ten times the dead windows", fmt.Sprintf("%s, which is %s the memory", long.cost().timeAndMemory(), times(growth)), verdict("1.25×", growth <= 1.25))
	return nil
}
