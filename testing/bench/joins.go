package main

import (
	"cmp"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/tidemark-stream/tidemark/testing/internal/synthetic"
)

// lookupUsers is the rows of the lookup. It has as many regions as the plain job has keys.
const lookupUsers, regions = 100_000, 1000

// writeUsers writes a lookup in which one user is in the region "moved", unless that is -1.
func writeUsers(path string, moved int) error {
	text := []byte("id,region\n")
	for user := range lookupUsers {
		if user == moved {
			text = fmt.Appendf(text, "user-%d,moved\n", user)
		} else {
			text = fmt.Appendf(text, "user-%d,region-%d\n", user, user%regions)
		}
	}
	return os.WriteFile(path, text, 0o666)
}

func lookupOnKafka(k *kafkaBench) error {
	const topic = "events"
	users := filepath.Join(k.dir, "users.csv")
	if err := cmp.Or(writeUsers(users, -1), k.fill(topic, synthetic.Stream{Events: k.events})); err != nil {
		return err
	}
	plain, lookup := k.drain(topic, k.events), k.drainWith(topic, k.events, "--join", "buyer="+users+" on user=id", "--key", "buyer.region", "--agg", "sum:amount")
	if err := k.inTurn(plain, lookup); err != nil {
		return err
	}
	if matched := (&liveJob{bench: k.bench}).standing().Joins["buyer"].Matched; matched != int64(k.events) {
		return fmt.Errorf("of %d events, the lookup has matched %d", k.events, matched)
	}
	speed := speedInPairs(lookup, plain)
	k.row("the plain job", plain.cost().timeAndMemory(), "")
	k.row("with a lookup of 100,000 users, and every event stored", lookup.cost().timeAndMemory()+"; its rate is "+speed.String(), verdict("0.6×", speed.median >= 0.6))
	return nil
}

// sales gives orders with ids of their own, or else the payments that seven in ten of them get a minute later. None is as far
// out of order as the join reaches, since Kafka Streams would give such an order both with no payment and with one.
func sales(orders int, payments bool) iter.Seq[synthetic.Event] {
	return func(yield func(synthetic.Event) bool) {
		var id uint64
		for e := range (synthetic.Stream{Events: orders, Scatter: 10 * time.Second}).All() {
			if id++; payments {
				e.Time = e.Time.Add(time.Minute)
			}
			if e.ID = id; (!payments || id%10 < 7) && !yield(e) {
				return
			}
		}
	}
}

func withinOnKafka(k *kafkaBench) error {
	const reach = 2 * time.Minute
	byID := func(e synthetic.Event) int { return int(e.ID) }
	if err := cmp.Or(k.produce("orders", sales(k.events, false), byID), k.produce("payments", sales(k.events, true), byID)); err != nil {
		return err
	}
	join := func() *trial {
		return k.drainWith("orders", k.events, "--join", fmt.Sprint("paid=", k.address("payments"), " on id within ", reach), "--key", "key", "--agg", "sum_amount=sum:paid.amount if paid != nil")
	}
	ours, err := k.measure(join())
	if err != nil {
		return err
	}
	want, err := k.shownAnswer()
	k.row("orders joined to their payments within two minutes", ours.timeAndMemory()+", "+perSecond(float64(k.events)/ours.time.Seconds()), "")
	if err != nil || !slices.Contains(k.peers, "streams") {
		return err
	}
	theirs, err := k.javaPeer("Kafka Streams' left join", 3, join(), want, "streams", "StreamsJoin", k.broker, "orders", "payments", strconv.Itoa(k.events), millis(reach), millis(noneLate), k.output())
	if err == nil {
		share := float64(ours.memory) / float64(theirs.memory)
		k.row("Tidemark's share of its peak memory", times(share), verdict("0.25×", share <= 0.25))
	}
	return err
}
