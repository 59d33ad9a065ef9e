package table

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/output/results"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// final reports whether the window ever had a value that wasn't early.
func final(h results.History) bool {
	return slices.ContainsFunc(h, func(p results.Pane) bool { return p.Timing != eventtime.TimingEarly && !p.Retracted })
}

// Since is a moment in a folder's life: a commit's number, or a real time. The zero value is unset.
type Since struct {
	text   string
	commit int
	time   settings.Instant
}

func (s *Since) String() string { return s.text }

// Type names the value in a flag's help.
func (*Since) Type() string { return "since" }

// Set reads a flag.
func (s *Since) Set(text string) error {
	*s = Since{text: text}
	if commit, err := strconv.ParseUint(text, 10, 31); err == nil {
		s.commit = int(commit)
	} else if err := s.time.Set(text); err != nil {
		return fmt.Errorf("%w, or a commit's number", err)
	}
	return nil
}

func (s Since) precedes(pane *results.Pane) bool {
	if s.time.Known {
		return pane.CommittedAt.Or(eventtime.BeginningOfTime) > s.time.Millis
	}
	return pane.Commit > s.commit
}

// Changes gives the windows that changed after their first result, with both values. If since is set, it gives instead
// all those whose current value was committed after that, with the value that they had then.
func (f *Folder) Changes(ctx context.Context, filter Filter, since Since) (*Sheet, error) {
	if err := f.checkMoment("--since", since); err != nil {
		return nil, err
	}
	all, err := f.histories(ctx, filter)
	if err != nil {
		return nil, err
	}
	retracted, err := f.retractedSessions(all)
	if err != nil {
		return nil, err
	}
	sheet := f.identity()
	sheet.columns = slices.Concat(sheet.columns, []column{{name: "change"}}, f.valueColumns("first"), f.valueColumns(""),
		[]column{{name: "timing"}, {name: "revision", kind: countKind}})
	if since.text != "" {
		sheet.columns = append(sheet.columns, column{name: "commit", kind: countKind}, column{name: "committed_at", kind: timeKind})
	}
	none := make([]string, len(f.valueColumns("")))
	sheet.rows = func(each func([]string) error) error {
		return all(func(h results.History) error {
			last, first := h.Last(), none
			change := changeOf(h, retracted[string(last.Key)])
			if since.text != "" {
				change = since.changeOf(h, change)
			}
			if change == "" {
				return nil
			}
			earlier := h.First()
			if since.text != "" {
				earlier = f.paneAt(h, since)
			}
			if earlier != nil && change != "merged" {
				first = earlier.Values()
			}
			cells := slices.Concat(f.appendIdentity(nil, last), []string{change}, first, last.Values(), []string{string(last.Timing), strconv.Itoa(int(last.Revision))})
			if since.text != "" {
				cells = append(cells, strconv.Itoa(last.Commit), last.CommittedAt.String())
			}
			return each(cells)
		})
	}
	return sheet, nil
}

// paneAt gives the pane that stood at a moment. It gives nil if there was none, or retention may have dropped it.
func (f *Folder) paneAt(h results.History, moment Since) *results.Pane {
	after := slices.IndexFunc(h, func(pane results.Pane) bool { return moment.precedes(&pane) })
	if after <= 0 || h[after-1].Retracted {
		return nil
	}
	if isExpired := h[after].Window.Start < f.Summary.ExpiredBefore.Or(eventtime.BeginningOfTime); isExpired && h[after].Revision != h[after-1].Revision+1 {
		return nil
	}
	return &h[after-1]
}

// retractedSessions gives each key's, by start.
func (f *Folder) retractedSessions(all histories) (map[string][]eventtime.Window, error) {
	retracted := map[string][]eventtime.Window{}
	if f.HasMissed() || f.Summary.HasSessionIDs() {
		return retracted, nil // Only session windows merge.
	}
	return retracted, all(func(h results.History) error {
		if last := h.Last(); last.Retracted && final(h) {
			retracted[string(last.Key)] = append(retracted[string(last.Key)], last.Window)
		}
		return nil
	})
}

// changeOf says what has become of a window since the moment, given what has since its first result.
func (s Since) changeOf(h results.History, ever string) string {
	switch {
	case !s.precedes(h.Last()):
		return ""
	case h.Last().Retracted:
		return "retracted"
	case !s.precedes(&h[0]):
		return "updated"
	case ever == "merged":
		return ever
	}
	return "new"
}

func changeOf(h results.History, retracted []eventtime.Window) string {
	last := h.Last()
	at, _ := slices.BinarySearchFunc(retracted, last.Window.Start, func(w eventtime.Window, start int64) int { return int(min(max(w.Start-start, -1), 1)) })
	switch {
	case !final(h):
		return ""
	case last.Retracted:
		return "retracted"
	case at < len(retracted) && retracted[at].End <= last.Window.End:
		return "merged"
	case h.First() == nil:
		return "new"
	case h.First() != last:
		return "updated"
	}
	return ""
}
