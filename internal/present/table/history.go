package table

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/results"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// AsOf gives the results as they stood at a moment. What was missing from them then isn't known.
func (f *Folder) AsOf(ctx context.Context, filter Filter, moment Since) (*Sheet, error) {
	if err := f.checkMoment("--as-of", moment); err != nil {
		return nil, err
	}
	if from := results.CoveredFrom(f.Summary.FilesIn(folder.Results)); moment.precedes(&results.Pane{Commit: from.Commit, CommittedAt: from.At}) {
		return nil, settings.Usage(fmt.Errorf("%s has no results as of %s; the earliest that it has are those of commit %d, at %v", f.Dir, moment.text, from.Commit, from.At))
	}
	filter.asOf = moment
	all, err := f.histories(ctx, filter)
	return f.current(all, nil), err
}

func (f *Folder) checkMoment(flag string, moment Since) error {
	if moment.commit > f.Summary.Generation {
		return settings.Usage(fmt.Errorf("%s %d: the last commit of %s is %d; write a time like 2024-05-06T10:00:00Z", flag, moment.commit, f.Dir, f.Summary.Generation))
	}
	return nil
}

// History gives each revision of each window, with why and when it was committed.
func (f *Folder) History(ctx context.Context, filter Filter) (*Sheet, error) {
	all, err := f.histories(ctx, filter)
	sheet := f.identity()
	sheet.columns = slices.Concat(sheet.columns, f.valueColumns(""),
		[]column{{name: "revision", kind: countKind}, {name: "timing"}, {name: "change"}, {name: "commit", kind: countKind}, {name: "committed_at", kind: timeKind}})
	onFiles := f.Summary.Kind == folder.KindIncremental
	if onFiles {
		sheet.columns = append(sheet.columns, column{name: "cause"})
	}
	sheet.rows = func(each func([]string) error) error {
		return all(func(h results.History) (err error) {
			for i := 0; i < len(h) && err == nil; i++ {
				pane, change := &h[i], "updated"
				if pane.Retracted {
					change = "retracted"
				} else if i == 0 || h[i-1].Retracted {
					change = "new"
				}
				if pane.Window == (eventtime.Window{}) && i > 0 { // The retraction of a session with an id has no times.
					pane.Window = h[i-1].Window
				}
				cells := slices.Concat(f.appendIdentity(nil, pane), pane.Values(),
					[]string{strconv.Itoa(int(pane.Revision)), string(pane.Timing), change, strconv.Itoa(pane.Commit), pane.CommittedAt.String()})
				if onFiles {
					cells = append(cells, pane.Cause)
				}
				err = each(cells)
			}
			return err
		})
	}
	return sheet, err
}
