package window

import (
	"fmt"
	"math"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// muchLate is the share of late events from which a run looks for a cause.
const muchLate = 0.05

// suspectCounts has two watermarks that a wrong timestamp may have set: the one after the largest jump, and the
// first of all. It counts the late events that met exactly each.
type suspectCounts [2]struct{ Watermark, Late int64 }

func (p *Plan) suspects() (b suspectCounts) {
	for i, move := range p.suspectMoves() {
		if b[i].Watermark = eventtime.EndOfTime; move.Known {
			b[i].Watermark = p.Scan.Job.Compiled.Rules.Watermark(move.To)
		}
	}
	return b
}

func (p *Plan) suspectMoves() [2]scan.Move { return [2]scan.Move{p.Trace.Jump, p.Trace.First} }

func (b *suspectCounts) count(watermark int64) {
	for i := range b {
		if b[i].Watermark == watermark {
			b[i].Late++
		}
	}
}

func (b *suspectCounts) add(other suspectCounts) {
	for i := range b {
		b[i].Late += other[i].Late
	}
}

// diagnose says why much is late, if it is.
func (p *Plan) diagnose() string {
	spec, late := p.Scan.Job.Spec, p.Verdicts.Late
	if late < 2 || float64(late) < muchLate*float64(p.Scan.Events()) {
		return ""
	}
	remedy := "Give --arrival FIELD if the records say when they arrived, or --allowed-lateness unlimited if their order means nothing."
	if spec.Arrival != "" {
		remedy = "Check that --arrival names the time when a record was received."
	}
	// Jitter makes many steps go either way, so it takes only a lead that chance wouldn't give.
	back, forth := float64(p.Trace.Backwards), float64(p.Trace.Forwards)
	if back > 4*forth || 2*late > p.Scan.Events() && back-forth > 3*math.Sqrt(back+forth) {
		return "The input is newest first, so its first events make the rest late. " + remedy
	}
	if shards := p.Scan.ShardsWarning(); shards != "" {
		return shards
	}
	if spec.Arrival == "" {
		remedy = "If that clock is wrong, --arrival FIELD keeps it from moving the watermark, and --now TIME with --max-future rejects it."
	}
	for i, move := range p.suspectMoves() {
		if n := p.Suspects[i].Late; 2*n > late {
			moved := "moved the watermark by " + textfmt.Millis(move.By)
			if move.By == 0 {
				moved = "came first and set the watermark"
			}
			return fmt.Sprintf("One timestamp, %s at %v, %s, and so made %s late. %s",
				timetext.FormatTime(move.To), p.Scan.Source(move.Place), moved, textfmt.Count(n, "event"), remedy)
		}
	}
	return "Much is late, for no single cause. 'tidemark advise' on the same input measures how long to wait."
}
