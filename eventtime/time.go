package eventtime

import (
	"math"
	"time"
)

// Unlimited is the duration that never runs out. As the allowed lateness, it
// makes nothing late.
const Unlimited = time.Duration(math.MaxInt64)

// The ends of time lie far outside the years 1 to 9999, and far enough inside
// int64 that a duration can be added to either.
const (
	// BeginningOfTime is the watermark that the first event meets.
	BeginningOfTime int64 = -1 << 60
	// EndOfTime is the watermark that ends the input, and every window with it.
	EndOfTime int64 = 1 << 60
)

// Event times lie in the years 1 to 9999, which RFC 3339 can write.
const (
	EarliestTime int64 = -62135596800000
	LatestTime   int64 = 253402300799999
)

const (
	// DefaultMaxFuture is the future guard's reach, unless another is given.
	DefaultMaxFuture = 5 * time.Minute
	// DefaultHorizon is how long a stream remembers ids and dead sessions, unless another is given.
	DefaultHorizon = 24 * time.Hour
)

// A LateRule says what makes an event late.
type LateRule string

const (
	// LateByWindow, the default, keeps an event for as long as its window lives.
	LateByWindow LateRule = "window"
	// LateByEvent sets aside every event that is further behind the watermark
	// than the corrections reach, even if its window is still open.
	LateByEvent LateRule = "event"
)

// A Timing says why a pane was given.
type Timing string

// The timings, in the order that a window can give them.
const (
	TimingEarly      Timing = "early"
	TimingOnTime     Timing = "on_time"
	TimingCorrection Timing = "correction"
	TimingReplay     Timing = "replay"
	TimingBackfill   Timing = "backfill"
)
