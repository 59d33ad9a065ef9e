package parcels_test

import (
	"fmt"
	"testing"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/transforms/stats"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
	"github.com/tidemark-stream/tidemark/transforms"
)

// inEveryMode runs a script as bounded input, and as a stream on both local runners.
func inEveryMode(t *testing.T, script func(*windowtest.Test[Parcel]), build func(*testing.T, *windowtest.Test[Parcel], beam.Scope, beam.PCollection), want map[string]int64) {
	t.Helper()
	for _, mode := range []string{"bounded", runner.Direct, runner.Prism} {
		t.Run(mode, func(t *testing.T) {
			test := windowtest.New[Parcel](t)
			script(test)
			input := test.Bounded
			if mode != "bounded" {
				input = test.Stream
				test.Execute = func(p *beam.Pipeline) (beam.PipelineResult, error) {
					return runner.Options{Name: mode}.Run(t.Context(), p)
				}
			}
			s, parcels := input()
			build(t, test, s, parcels)
			same(t, "the counters", want, test.Run())
		})
	}
}

// Each time has one late parcel in partition 0, and they are not the same one. Partition 1 is far behind in both.
var (
	partition0 = []string{"10:00:10 15:00", "10:12 15:00:05", "10:00:20 15:20", "10:12:05 15:00:10", "10:12:10"}
	partition1 = []string{"09:00 14:00"}
)

func twoTimes(test *windowtest.Test[Parcel]) {
	for _, times := range partition0 {
		test.Partition(0).Add(parcel(times))
	}
	test.Partition(1).Add(parcel(partition1[0]))
}

func TestEachTimeOfAScriptHasItsOwnWatermark(t *testing.T) {
	inEveryMode(t, twoTimes, func(t *testing.T, test *windowtest.Test[Parcel], s beam.Scope, parcels beam.PCollection) {
		windowtest.ExpectLate(test, count(t, s, parcels, bySending).Late, parcel(partition0[2]))
		windowtest.ExpectLate(test, count(t, s, parcels, byDelivery).Late, parcel(partition0[3]))
	}, map[string]int64{
		"sent.read": 6, "sent.on_time": 5, "sent.late": 1,
		"delivered.read": 6, "delivered.on_time": 4, "delivered.late": 1, "delivered.rejected": 1,
	})
}

func TestMapCarriesTheStamp(t *testing.T) {
	inEveryMode(t, func(test *windowtest.Test[Parcel]) { twoTimes(test.StampBy(bySending)) },
		func(t *testing.T, test *windowtest.Test[Parcel], s beam.Scope, parcels beam.PCollection) {
			scans, err := transforms.Map(s, parcels, sendingOf)
			test.Must(err)
			windowtest.ExpectLateOf(test, count(t, s, scans, byScan).Late, Scan{windowtest.At("10:00:20"), new(eventtime.Stamp)})
		}, map[string]int64{"scans.read": 6, "scans.on_time": 5, "scans.late": 1})
}

func deliveryScans(t *testing.T, s beam.Scope, parcels beam.PCollection) transforms.Aggregated {
	t.Helper()
	scans, err := transforms.FlatMap(s, parcels, scansOf)
	must(t, err)
	scans, err = transforms.Restamp(s, scans, byScan)
	must(t, err)
	return count(t, s, scans, byScan)
}

func TestRestampFollowsTheTimeOfMappedElements(t *testing.T) {
	inEveryMode(t, func(test *windowtest.Test[Parcel]) { twoTimes(test.StampBy(bySending)) },
		func(t *testing.T, _ *windowtest.Test[Parcel], s beam.Scope, parcels beam.PCollection) {
			deliveryScans(t, s, parcels)
		},
		map[string]int64{"scans.read": 10, "scans.on_time": 8, "scans.late": 2})
}

func TestAScriptThatKeepsTimeByHandIsNotStamped(t *testing.T) {
	test := windowtest.New[Parcel](t)
	test.Add(parcel("10:12"), parcel("10:00")).Watermark(windowtest.At("11:00")).Add(parcel("10:30"))
	s, parcels := test.Stream()
	windowtest.ExpectLate(test, count(t, s, parcels, bySending).Late, parcel("10:30"))
	test.Run()
}

func TestAWatermarkInATopicStandsForIdleTime(t *testing.T) {
	test := windowtest.New[Parcel](t)
	test.Add(parcel("10:12")).Watermark(windowtest.At("10:12")).Partition(1).Add(parcel("10:00"))
	s, parcels := test.Stream()
	windowtest.ExpectLate(test, count(t, s, parcels, bySending).Late, parcel("10:00"))
	test.Run()
}

func TestMistakesWithStampsAreNamed(t *testing.T) {
	test := windowtest.New[Parcel](t).Add(parcel("10:00"))
	s, parcels := test.Stream()
	_, err := transforms.Map(s, parcels, townOf)
	fails(t, err, "string has no place for the stamp")
	_, err = transforms.Map(s, parcels, func(p Parcel) Scan { return Scan{At: p.Sent} })
	fails(t, err, "is a closure")
	_, err = transforms.Map(s, parcels, scanned)
	fails(t, err, "where parcels_test.Scan is wanted")
	_, err = transforms.Restamp(s, beam.Reshuffle(s, parcels), byDelivery)
	fails(t, err, "can't be read a second time")
	scans, err := transforms.Map(s, parcels, sendingOf)
	test.Must(err)
	_, err = transforms.Aggregate(s, scans, byScan, transforms.Count[Scan]{})
	fails(t, err, "call StampBy")
	test.Run()
}

func TestKafkaASecondTimeAfterFlatMapAsksForRestamp(t *testing.T) {
	d := newDepot(t, 1, "end")
	d.send(0, partition0...)
	scans, err := transforms.FlatMap(d.s, d.parcels.Elements, scansOf)
	must(t, err)
	count(t, d.s, scans, byScan)
	_, err = runners.Run(t.Context(), d.p, runners.Options{})
	fails(t, err, "transforms.Restamp")
}

func TestKafkaWindowsCloseByTheSecondTimeAlone(t *testing.T) {
	for _, on := range []string{runner.Direct, runner.Prism} {
		t.Run(on, func(t *testing.T) {
			d := newDepot(t, 2, "")
			sendings, deliveries := d.table(count(t, d.s, d.parcels.Elements, bySending)), d.table(count(t, d.s, d.parcels.Elements, byDelivery))
			scans := d.table(deliveryScans(t, d.s, d.parcels.Elements))
			d.send(0, partition0...)
			d.Send(d.topic, 0, "not JSON")
			d.send(1, partition1...)
			stop := d.start(runners.Options{Runner: on})
			d.send(1, "09:00:01 15:30")
			eventually(t, "the deliveries", func() bool { return len(deliveries()) == 2 && len(scans()) == 2 })
			stop()
			same(t, "the deliveries", map[string]int64{"14:00": 1, "15:00": 2}, deliveries())
			same(t, "the scans", map[string]int64{"14:00": 2, "15:00": 4}, scans())
			same(t, "the sendings", map[string]int64{}, sendings())
		})
	}
}

func TestKafkaABoundedReadHasTheSameVerdictsByASecondTime(t *testing.T) {
	d := newDepot(t, 2, "end")
	deliveries := d.table(count(t, d.s, d.parcels.Elements, byDelivery))
	d.send(0, partition0...)
	d.send(1, partition1...)
	_, err := runners.Run(t.Context(), d.p, runners.Options{})
	must(t, err)
	same(t, "the deliveries", "map[14:00:1 15:00:2 15:20:1]", fmt.Sprint(deliveries()))
}

func TestATopicClosesBeamsOwnWindows(t *testing.T) {
	test := windowtest.New[Parcel](t).Add(parcel("10:00:10"), parcel("10:00:15")).Add(parcel("10:12")).Add(parcel("10:00:20"))
	s, parcels := test.Stream()
	split, err := transforms.SplitLate(s, parcels, bySending)
	test.Must(err)
	windowtest.ExpectLate(test, split.Late, parcel("10:00:20"))
	windowtest.ExpectWindows(test, stats.Count(s, beam.ParDo(s, townOf, split.Timely)),
		windowtest.Pane[string, int]{Window: windowtest.Window("10:00", "10:01"), Value: 2},
		windowtest.Pane[string, int]{Window: windowtest.Window("10:12", "10:13"), Value: 1})
	test.Run()
}
