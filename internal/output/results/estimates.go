package results

import (
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// Estimates is what a folder's newest windows should end up as.
type Estimates struct {
	// A row that isn't listed, that starts before FinalBefore and that lacks no late event has its final value.
	FinalBefore settings.Instant
	Rows        []EstimatedRow
}

// An EstimatedRow has the text of each of [EstimateColumns]. Its window may have no result yet.
type EstimatedRow struct {
	Key    []byte
	Window eventtime.Window
	Cells  []string
}

// EstimateColumns names the columns of an estimate of some aggregates. The last is a time, and the others are numbers.
func EstimateColumns(aggregates []string) (columns []string) {
	for _, name := range aggregates {
		columns = append(columns, name+"_expected", name+"_low", name+"_high")
	}
	return append(columns, "complete", "settles_at")
}
