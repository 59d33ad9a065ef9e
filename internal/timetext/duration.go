// Package timetext reads and writes times, durations and zones as Tidemark spells them. It imports nothing of Tidemark's.
package timetext

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// unlimited is eventtime.Unlimited.
const unlimited = time.Duration(math.MaxInt64)

const day = 24 * time.Hour

var durationUnits = []struct {
	name string
	size time.Duration
}{{"d", day}, {"h", time.Hour}, {"m", time.Minute}, {"s", time.Second}, {"ms", time.Millisecond}}

var durationTerm = regexp.MustCompile(`^\s*(\d+\.?\d*|\.\d+)\s*(ms|s|m|h|d)`)

// ParseDuration reads a duration in whole milliseconds: terms in ms, s, m, h
// and d ("1h30m", "1.5s"), a bare "0", or "unlimited".
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.ToLower(strings.TrimSpace(text))
	switch rest {
	case "0":
		return 0, nil
	case "unlimited":
		return unlimited, nil
	}
	millis := new(big.Rat)
	for first := true; first || rest != ""; first = false {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil {
			return 0, fmt.Errorf("%q is not a duration; write one like 500ms, 30s, 1h30m or 2d", text)
		}
		amount, _ := new(big.Rat).SetString(term[1])
		for _, unit := range durationUnits {
			if unit.name == term[2] {
				millis.Add(millis, amount.Mul(amount, big.NewRat(unit.size.Milliseconds(), 1)))
			}
		}
		rest = rest[len(term[0]):]
	}
	if !millis.IsInt() {
		return 0, fmt.Errorf("%q is not a whole number of milliseconds", text)
	}
	if millis.Cmp(big.NewRat(unlimited.Milliseconds(), 1)) >= 0 {
		return 0, fmt.Errorf("%q is longer than the limit of 292 years", text)
	}
	return time.Duration(millis.Num().Int64()) * time.Millisecond, nil
}

// FormatDuration writes d so that [ParseDuration] reads it back.
func FormatDuration(d time.Duration) string {
	switch {
	case d == unlimited:
		return "unlimited"
	case d < 0:
		return "-" + FormatDuration(-max(d, -unlimited))
	case d < time.Millisecond:
		return "0"
	}
	var text string
	for _, unit := range durationUnits {
		if n := d / unit.size; n > 0 {
			text += strconv.FormatInt(int64(n), 10) + unit.name
			d -= n * unit.size
		}
	}
	return text
}

// CheckDuration refuses one that is shorter than least, or has a part of a millisecond.
func CheckDuration(name string, d, least time.Duration) error {
	switch {
	case d < least && least == 0:
		return fmt.Errorf("%s is %v, but can't be negative", name, d)
	case d < least:
		return fmt.Errorf("%s is %v, but must be at least %v", name, d, least)
	case d != unlimited && d%time.Millisecond != 0:
		return fmt.Errorf("%s is %v, but must be a whole number of milliseconds", name, d)
	}
	return nil
}
