package outside

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark-stream/tidemark/internal/runner/flinktest"
	"github.com/tidemark-stream/tidemark/internal/stream/pubsub/pubsubtest"
)

// A shop is a source of orders with the program's outputs.
type shop interface {
	flags() []string
	produce(records int)
	close()
	outputs() outputs
}

// workers gives the processes that Flink has started of this test's own copy of the program.
func (l *launch) workers() (ids []int) {
	links, _ := filepath.Glob("/proc/[0-9]*/exe") // The pattern is valid.
	for _, link := range links {
		id, _ := strconv.Atoi(filepath.Base(filepath.Dir(link)))
		if path, _ := os.Readlink(link); path == l.Path && id != l.Process.Pid {
			ids = append(ids, id)
		}
	}
	return ids
}

// faults gives how many a soak has. TIDEMARK_SOAK=1 asks for the long version.
func faults() (kills, stops int) {
	if os.Getenv("TIDEMARK_SOAK") != "" {
		return 30, 3
	}
	return 4, 1
}

// withFaults kills workers and stops the job at moments chosen by chance, while records keep coming. It begins once there
// is output, and gives the launch that is running at the end.
func withFaults(start func() *launch, produce func(records int), hasOutput func() bool, random *rand.Rand) *launch {
	kills, stops := faults()
	program, dead := start(), map[int]bool{}
	feedUntil := func(what string, holds func() bool) {
		program.await(what, func() bool {
			produce(5)
			return holds()
		})
	}
	feedUntil("output had begun", hasOutput)
	for n := 1; n <= kills+stops; n++ {
		var alive []int
		feedUntil("there were new workers", func() bool {
			alive = slices.DeleteFunc(program.workers(), func(id int) bool { return dead[id] })
			return len(alive) > 0
		})
		sends := random.IntN(80)
		feedUntil("the next fault", func() bool {
			sends--
			return sends < 0
		})
		if n%((kills+stops)/(stops+1)+1) == 0 {
			program.stop()
			produce(100)
			program = start()
			continue
		}
		feedUntil("there was a worker to kill", func() bool {
			alive = slices.DeleteFunc(program.workers(), func(id int) bool { return dead[id] })
			return len(alive) > 0
		})
		victim := alive[random.IntN(len(alive))]
		dead[victim] = true
		if err := syscall.Kill(victim, syscall.SIGKILL); err != nil {
			n-- // It has just ended by itself.
		}
	}
	return program
}

func soak(t *testing.T, s shop, floor *shopFloor, flink []string) outputs {
	t.Helper()
	kills, stops := faults()
	program := withFaults(func() *launch { return start(t, slices.Concat(s.flags(), flink)...) },
		s.produce, func() bool { return len(s.outputs().minutes) > 0 }, floor.random)
	s.close()
	program.await("every record had come out", func() bool { return s.outputs().complete(floor) })
	program.stop()
	got := s.outputs()
	got.accountFor(t, floor)
	savepoints, _ := filepath.Glob(filepath.Join(flink[slices.Index(flink, "--state-dir")+1], "*", "savepoint-*", "_metadata"))
	same(t, "the savepoints", stops+1, len(savepoints))
	t.Logf("%d kills and %d stops: %d minutes, %d late, %d rejected, %d written again", kills, stops, len(got.minutes), len(got.late), len(got.rejected), got.repeats)
	return got
}

func TestKafkaSoakOfAProgramOnFlink(t *testing.T) {
	flink := onFlink(t)
	k := newKafkaShop(t)
	k.equalsTheCommand(soak(t, k, k.shopFloor, flink))
}

func TestPubSubSoakOfAProgramOnFlink(t *testing.T) {
	flink := onFlink(t)
	p := newPubSubShop(t)
	soak(t, p, p.shopFloor, flink)
	for _, m := range p.fake.On("orders") {
		if m.Acks == 0 && !strings.Contains(string(m.Data), lastShop) {
			t.Fatalf("the message %s was never acknowledged", m.ID)
		}
	}
}

type pubSubShop struct {
	*shopFloor
	t    *testing.T
	fake *pubsubtest.Fake
}

func newPubSubShop(t *testing.T) *pubSubShop {
	t.Helper()
	topics := []string{"orders"}
	for _, suffix := range suffixes {
		topics = append(topics, "orders"+suffix)
	}
	p := &pubSubShop{newShopFloor(1, 0), t, pubsubtest.Start(t, topics...)}
	t.Setenv(pubsubtest.Variable, p.fake.Addr)
	return p
}

func (*pubSubShop) flags() []string {
	return []string{"--orders", pubsubtest.Subscription("orders"), "--settle", "700ms"}
}

func (p *pubSubShop) produce(records int) {
	var values []string
	for range records {
		values = append(values, p.next(0))
	}
	p.fake.Send("orders", values...)
}

func (p *pubSubShop) close() { p.fake.Send("orders", lastOrder) }

func (p *pubSubShop) outputs() outputs {
	return readOutputs(p.t, func(suffix string) (values [][]byte) {
		for _, m := range p.fake.On("orders" + suffix) {
			values = append(values, m.Data)
		}
		return values
	})
}

func TestPubSubLosesNothingWhenALocalRunIsKilled(t *testing.T) {
	for _, runner := range []string{"direct", "prism"} {
		t.Run(runner, func(t *testing.T) {
			p := newPubSubShop(t)
			flags := append(p.flags(), "--runner", runner)
			p.produce(300)
			program := start(t, flags...)
			program.await("output had begun", func() bool { return len(p.outputs().minutes) > 0 })
			check(t, program.Process.Kill())
			<-program.ended
			same(t, "the acknowledgements", 0, p.fake.Acknowledged())
			p.close()
			program = start(t, flags...)
			program.await("every record had come out", func() bool { return p.outputs().complete(p.shopFloor) })
			program.stop()
			p.outputs().accountFor(t, p.shopFloor)
		})
	}
}

func TestKafkaAJobWhoseLauncherDiedResumesFromItsCheckpointOnFlink(t *testing.T) {
	flink := onFlink(t)
	k := newKafkaShop(t)
	flags := slices.Concat(k.flags(), flink, []string{"--job_name", k.topic})
	program := start(t, flags...)
	program.await("output had begun", func() bool {
		k.produce(20)
		return len(k.outputs().minutes) > 0
	})
	check(t, program.Process.Kill())

	second := start(t, flags...)
	if <-second.ended; !strings.Contains(second.stderr.String(), "is still running on Flink; cancel it") {
		t.Errorf("a second job on the same state said %q, want a refusal", &second.stderr)
	}
	flinktest.Cancel(t, k.topic)
	k.produce(500)
	k.close()
	program = start(t, flags...)
	program.await("every record had come out", func() bool { return k.outputs().complete(k.shopFloor) })
	counters, got := program.stop(), k.outputs()
	got.accountFor(t, k.shopFloor)
	if all := k.equalsTheCommand(got); counters["read"] >= all["read"] {
		t.Errorf("the last start read %d of the %d records, so it did not resume", counters["read"], all["read"])
	}
}
