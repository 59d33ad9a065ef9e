package advice

import (
	"slices"
	"sort"
)

const (
	second = int64(1000)
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour

	// A bucket is at most a hundredth as wide as its values are large, and a round value has at most a fifth added.
	bucketRatio = 100
	roundRatio  = 5
	// fewValues is how many values a histogram keeps as they are.
	fewValues = 512
)

// A band is the values above from, which are rounded up to multiples of step. First is the bucket that ends at from.
type band struct {
	step, from int64
	first      int
}

// The bands step by lengths that people write, so every round value ends a bucket, and its count is exact.
var bands = func() (all []band) {
	steps := []int64{1, 2, 5, 10, 20, 50, 100, 200, 500, second, 2 * second, 5 * second, 10 * second, 30 * second,
		minute, 2 * minute, 5 * minute, 10 * minute, 30 * minute, hour, 2 * hour, 6 * hour, 12 * hour}
	for days := day; days <= 1_000_000*day; days *= 10 {
		steps = append(steps, days, 2*days, 5*days)
	}
	all = []band{{step: 1}}
	for _, step := range steps[1:] {
		last, from := all[len(all)-1], bucketRatio*step
		all = append(all, band{step, from, last.first + int((from-last.from)/last.step)})
	}
	return all
}()

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

func bucketOf(value int64) int {
	if value <= bands[1].from {
		return int(value)
	}
	b := &bands[sort.Search(len(bands), func(i int) bool { return bands[i].from >= value })-1]
	return b.first + int(ceilDiv(value-b.from, b.step))
}

func bucketEnd(bucket int) int64 {
	b := &bands[sort.Search(len(bands), func(i int) bool { return bands[i].first > bucket })-1]
	return b.from + int64(bucket-b.first)*b.step
}

// roundUp gives a length that is easy to write and remember, and no shorter.
func roundUp(wait int64) int64 {
	step := bands[max(0, sort.Search(len(bands), func(i int) bool { return roundRatio*bands[i].step > wait })-1)].step
	return ceilDiv(wait, step) * step
}

// A Histogram counts lengths of time in milliseconds. Its state doesn't depend on
// how it was added to and merged, but for the order of Few.
type Histogram struct {
	Count, Max int64
	// Few has the values until there are too many, and then Buckets counts them.
	Few, Buckets []int64
}

// Add counts a value that isn't negative.
func (h *Histogram) Add(value int64) {
	h.Count, h.Max = h.Count+1, max(h.Max, value)
	if h.Count <= fewValues {
		h.Few = append(h.Few, value)
		return
	}
	h.spread()
	h.addTo(bucketOf(value), 1)
}

// AddMany counts a value so many times.
func (h *Histogram) AddMany(value, n int64) {
	for ; n > 0 && h.Count <= fewValues; n-- {
		h.Add(value)
	}
	if n > 0 {
		h.Count, h.Max = h.Count+n, max(h.Max, value)
		h.addTo(bucketOf(value), n)
	}
}

// Merge adds another's values.
func (h *Histogram) Merge(other *Histogram) {
	for _, value := range other.Few {
		h.Add(value)
	}
	if other.Buckets == nil {
		return
	}
	h.spread()
	h.Count, h.Max = h.Count+other.Count, max(h.Max, other.Max)
	for bucket, n := range slices.Backward(other.Buckets) {
		h.addTo(bucket, n)
	}
}

func (h *Histogram) spread() {
	for _, value := range h.Few {
		h.addTo(bucketOf(value), 1)
	}
	h.Few = nil
}

func (h *Histogram) addTo(bucket int, n int64) {
	if bucket >= len(h.Buckets) {
		h.Buckets = append(h.Buckets, make([]int64, bucket+1-len(h.Buckets))...)
	}
	h.Buckets[bucket] += n
}

// A Stair is a wait, and exactly how many values are greater.
type Stair struct{ Wait, Late int64 }

// Stairs starts at no wait, and steps down until nothing is late.
type Stairs []Stair

// Stairs gives a stair for each value, or for each bucket that has any.
func (h *Histogram) Stairs() Stairs {
	stairs := Stairs{{0, h.Count}}
	step := func(wait, n int64) {
		if last := stairs[len(stairs)-1]; wait > last.Wait {
			stairs = append(stairs, Stair{wait, last.Late})
		}
		stairs[len(stairs)-1].Late -= n
	}
	for _, value := range slices.Sorted(slices.Values(h.Few)) {
		step(value, 1)
	}
	for bucket, n := range h.Buckets {
		if n > 0 {
			step(min(bucketEnd(bucket), h.Max), n)
		}
	}
	return stairs
}

// Late counts the values above a wait. It is exact at a stair and at a round value, and never too low.
func (s Stairs) Late(wait int64) int64 {
	return s[sort.Search(len(s), func(i int) bool { return s[i].Wait > wait })-1].Late
}

// Wait gives the least wait that leaves at most so many late: never too low, and at most 1% too high.
func (s Stairs) Wait(late int64) int64 {
	return s[sort.Search(len(s), func(i int) bool { return s[i].Late <= late })].Wait
}

// Fine gives a stair for every wait whose count is exact, as far as a round value that is past them all and upTo.
func (s Stairs) Fine(upTo int64) (fine Stairs) {
	var waits []int64
	for _, stair := range s {
		waits = append(waits, stair.Wait)
	}
	for bucket := range bucketOf(roundUp(max(upTo, slices.Max(waits)))) + 1 {
		waits = append(waits, bucketEnd(bucket))
	}
	slices.Sort(waits)
	for _, wait := range slices.Compact(waits) {
		fine = append(fine, Stair{wait, s.Late(wait)})
	}
	return fine
}

// Quantile gives the least wait that keeps a share of the values.
func (h *Histogram) Quantile(share Target) int64 { return h.Stairs().Wait(share.MayLose(h.Count)) }
