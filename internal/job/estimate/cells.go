package estimate

import (
	"math"
	"strconv"

	"github.com/tidemark-stream/tidemark/internal/advice/nowcast"
	"github.com/tidemark-stream/tidemark/internal/output/results"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// Figure writes a value without the last digits, which are only the noise of adding fractions.
func Figure(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 13, 64), 64) // It was just written.
	return strconv.FormatFloat(rounded+0, 'f', -1, 64)
}

// estimated rounds an estimate to hundredths, or a small one to three digits, but never past the value so far.
func estimated(value, soFar float64) string {
	if value == soFar {
		return Figure(value)
	}
	scale := math.Pow(10, max(2, 3-math.Ceil(math.Log10(math.Abs(soFar)+math.Abs(value)))))
	rounded := math.Round(value*scale) / scale
	if value > soFar != (rounded > soFar) {
		rounded = soFar
	}
	return Figure(rounded)
}

// Cells gives a row's text for the columns of [results.EstimateColumns]. A null is empty.
func (r *Report) Cells(row nowcast.Row) (cells []string) {
	if r.Refusal != "" {
		return make([]string, len(results.EstimateColumns(r.Columns)))
	}
	for _, v := range row.Values {
		switch {
		case v.Unknown:
			cells = append(cells, "", "", "")
		case v.NoInterval:
			cells = append(cells, estimated(v.Expected, v.SoFar), "", "")
		default:
			cells = append(cells, estimated(v.Expected, v.SoFar), estimated(v.Low, v.SoFar), estimated(v.High, v.SoFar))
		}
	}
	return append(cells, Figure(math.Round(row.Complete*1e4)/1e4), timetext.FormatTime(row.SettlesAt))
}
