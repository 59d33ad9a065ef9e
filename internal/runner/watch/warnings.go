package watch

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
)

// The pause before a warning on the same subject doubles, from the shortest to the longest.
const shortestPause, longestPause = time.Minute, time.Hour

// warnings says each thing at once, and then less and less often.
type warnings struct {
	say  func(string)
	said map[string]warning
}

type warning struct {
	text  string
	at    time.Time
	pause time.Duration
}

// update repeats an alarm for as long as it holds, and a count only if it has grown. The last update says every such count.
func (w *warnings) update(unread []Unread, alarms map[string]string, now time.Time, last bool) {
	for _, u := range unread {
		subject, text := u.Name+" "+u.Output, u.String()
		if w.said[subject].text != text && (last || w.due(subject, now)) {
			w.warn(subject, text, now)
		}
	}
	for _, source := range slices.Sorted(maps.Keys(alarms)) {
		if subject := "source " + source; !last && w.due(subject, now) {
			w.warn(subject, source+": "+alarms[source], now)
		}
	}
}

func (w *warnings) due(subject string, now time.Time) bool {
	return now.Sub(w.said[subject].at) >= w.said[subject].pause
}

func (w *warnings) warn(subject, text string, now time.Time) {
	w.said[subject] = warning{text, now, min(max(2*w.said[subject].pause, shortestPause), longestPause)}
	w.say(text)
}

func (u Unread) String() string {
	return fmt.Sprintf("%s: %s went to an output that nothing reads; write that output somewhere to keep such elements",
		u.Name, textfmt.Count(u.Count, u.Output+" element"))
}
