package folder

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A JoinSummary has the outcomes of a join's other input, and how many of the job's events it Matched or left Unmatched.
type JoinSummary struct {
	Tally
	OnTime    int64 `json:"on_time"`
	Corrected int64 `json:"corrected"`
	Late      int64 `json:"late"`
	Matched   int64 `json:"matched"`
	Unmatched int64 `json:"unmatched"`
	// Hash stands for all of the input that a run on files has used.
	Hash string `json:"hash,omitempty"`

	// The rest is a live job's. Held counts the events that wait for the other input, and Records those of its records
	// that are in memory.
	Held    int64 `json:"held,omitempty"`
	Records int64 `json:"records,omitempty"`
	// Watermark is the other input's, and Holds says that it is what keeps windows open.
	Watermark settings.Instant `json:"watermark,omitzero"`
	Holds     bool             `json:"holds_watermark,omitempty"`
	// Fault is why the latest version of a table can't be read. The job goes on with the one before.
	Fault string `json:"fault,omitempty"`
}

// Count adds the outcomes and matches of later records and events.
func (s *JoinSummary) Count(later JoinSummary) {
	s.Add(later.Tally)
	s.OnTime, s.Corrected, s.Late = s.OnTime+later.OnTime, s.Corrected+later.Corrected, s.Late+later.Late
	s.Matched, s.Unmatched = s.Matched+later.Matched, s.Unmatched+later.Unmatched
}

// WithInput adds the name of a join to the last line of late/ or rejected/ in lines.
func WithInput(lines []byte, name string) []byte {
	return append(jsonfields.AppendString(append(bytes.TrimSuffix(lines, []byte("}\n")), `,"input":`...), name), "}\n"...)
}

// HealedExtension ends the name of a file of states that the windows will have once their late records are in.
const HealedExtension = ".healed"

// HoldsHealed reports whether the file is such a one.
func (f File) HoldsHealed() bool { return f.In(State) && strings.HasSuffix(f.Path, HealedExtension) }

// Healed gives those files.
func (s *Summary) Healed() []File {
	return slices.DeleteFunc(slices.Clone(s.Files), func(file File) bool { return !file.HoldsHealed() })
}
