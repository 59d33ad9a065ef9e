package nowcast

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// Headline says how far the results have settled, or why there is no estimate.
func (r *Result) Headline() string {
	if r.Refusal != "" {
		return "No estimate. " + r.Refusal
	}
	return fmt.Sprintf("As of %s, the windows before %s have settled.", ShortTime(r.Now/1000*1000), ShortTime(r.SettledBefore))
}

// ShortTime writes a time in UTC without the parts that are zero.
func ShortTime(t int64) string {
	text := strings.TrimSuffix(strings.TrimSuffix(timetext.FormatTime(t), "Z"), ".000")
	return strings.Replace(strings.TrimSuffix(strings.TrimSuffix(text, ":00"), "T00:00"), "T", " ", 1)
}

// Percent writes a share with one decimal at most.
func Percent(share float64) string {
	return strconv.FormatFloat(math.Round(1000*share)/10, 'f', -1, 64) + "%"
}

// Figure writes a value for people: whole if it is a count or large, and else with two decimals at most.
func Figure(value float64, count bool) string {
	if count || math.Abs(value) >= 1000 {
		return humanize.Commaf(math.Round(value) + 0)
	}
	return humanize.Commaf(math.Round(100*value)/100 + 0)
}

// Settles says how long a row has still to go.
func (r *Result) Settles(row Row) string {
	if row.SettlesAt <= r.Now {
		return "settled"
	}
	const minute, hour = 60_000, 3_600_000
	left := row.SettlesAt - r.Now
	for _, unit := range []struct {
		name string
		size int64
	}{{"day", 24 * hour}, {"hour", hour}, {"minute", minute}} {
		if left >= 2*unit.size || left%unit.size == 0 {
			return "in " + textfmt.Count((left+unit.size/2)/unit.size, unit.name)
		}
	}
	return "in " + textfmt.Count((left-1)/time.Second.Milliseconds()+1, "second")
}

// Sentence tells how the method did on a column.
func (b Backtest) Sentence(column string, level float64) string {
	if b.Trials == 0 {
		return fmt.Sprintf("Backtest of %s: no earlier window had enough missing to test the method on.", column)
	}
	var remedy string
	if b.LeftOut {
		remedy = ", so it is left out"
	} else if b.Widened > 0 {
		remedy = fmt.Sprintf(", so it is now %.2g times as wide", b.Widened)
	}
	return fmt.Sprintf("Backtest of %s, in %s on earlier windows: the raw value was off by %s and the estimate by %s. The %s interval held in %s of them%s.",
		column, textfmt.Count(b.Trials, "trial"), Percent(b.RawError), Percent(b.Error), Percent(level), Percent(b.Coverage), remedy)
}

// Interval writes a value's for people.
func (v Value) Interval(count bool) string {
	if v.NoInterval {
		return "none"
	}
	return Figure(v.Low, count) + " to " + Figure(v.High, count)
}
