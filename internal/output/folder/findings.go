package folder

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// findings is what each commit learns by comparing its summary with the one before, whichever job makes it.
type findings struct {
	lineage                   string
	events, records           int64
	lastEventAt, lastRecordAt settings.Instant
	ofTimes                   map[string]bool
}

// findings is zero for a nil summary.
func (s *Summary) findings() findings {
	if s == nil {
		return findings{}
	}
	return findings{s.Lineage, Events(s.Tally), s.Read, s.LastEvent(), s.LastRecordAt, maps.Clone(s.OfTimes)}
}

// LastEvent is LastEventAt, or what a folder from before format 4 knows of that.
func (s *Summary) LastEvent() settings.Instant {
	if s.LastEventAt.Known {
		return s.LastEventAt
	}
	progress, _ := ProgressOf(s) // Others report a fault in it.
	return cmp.Or(progress.ReadAt, s.CommittedAt)
}

// keepFindings is for a summary that is being committed. Seen has the files of the one before.
func (s *Summary) keepFindings(ctx context.Context, dir string, earlier findings, seen map[string]File) error {
	if s.Kind != KindWindow { // All of such a folder's events come with its first commit.
		s.noteArrivals(earlier)
	}
	s.OfTimes = earlier.ofTimes
	if s.Lineage != earlier.lineage {
		s.OfTimes, seen = nil, nil
	}
	return s.findExtremes(ctx, dir, seen)
}

func (s *Summary) noteArrivals(earlier findings) {
	s.LastEventAt, s.LastRecordAt = cmp.Or(earlier.lastEventAt, s.CommittedAt), earlier.lastRecordAt
	if Events(s.Tally) > earlier.events {
		s.LastEventAt = s.CommittedAt
	}
	if s.Read > earlier.records {
		s.LastRecordAt = s.CommittedAt
	}
}

var errFound = errors.New("found")

// findExtremes notes, for each min and max, whether it is of times. Its first result decides. Seen has the files that have been looked at.
func (s *Summary) findExtremes(ctx context.Context, dir string, seen map[string]File) error {
	compiled, _ := plan.OfReading(s.Settings.Reading) // The job has run with them.
	for _, column := range compiled.Set.Columns {
		if _, known := s.OfTimes[column.Name]; known || !column.IsExtreme() {
			continue
		}
		files := slices.DeleteFunc(s.FilesIn(Results), func(file File) bool { return seen[file.Path].Path != "" })
		parser := NewLineParser(nil, column.Name)
		err := Lines(ctx, dir, files, func(line []byte) error {
			parser.Parse(line)
			if len(parser.Values[0].Text) == 0 {
				return nil
			}
			if s.OfTimes == nil {
				s.OfTimes = map[string]bool{}
			}
			s.OfTimes[column.Name] = parser.Values[0].Kind == jsonfields.String
			return errFound
		})
		if err != nil && !errors.Is(err, errFound) {
			return err
		}
	}
	return nil
}
