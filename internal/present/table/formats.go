package table

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
)

// Formats lists the formats that [Sheet.Write] takes.
var Formats = []string{"table", "json", "csv", "parquet"}

// Write writes the sheet, and gives the number of its rows.
func (s *Sheet) Write(to io.Writer, format string) (rows int, err error) {
	w, counted := bufio.NewWriterSize(to, 64<<10), s.limit(math.MaxInt, &rows)
	switch format {
	case "table":
		err = counted.WriteTable(w, "")
	case "json":
		err = counted.writeJSON(w)
	case "csv":
		err = counted.writeCSV(w)
	case "parquet":
		err = counted.writeParquet(w)
	default:
		err = fmt.Errorf("unknown format %q", format)
	}
	if err != nil {
		return rows, err
	}
	return rows, w.Flush()
}

// flatNames names the columns for the formats without nested objects. A key keeps its own name unless that is taken.
func (s *Sheet) flatNames() []string {
	names := make([]string, len(s.columns))
	for i, c := range s.columns {
		if c.group == "" {
			names[i] = c.name
		} else if c.group != "key" {
			names[i] = c.group + "_" + c.name
		}
	}
	for i, c := range s.columns {
		if c.group == "key" {
			name := c.name
			for slices.Contains(names, name) {
				name = "key_" + name
			}
			names[i] = name
		}
	}
	return names
}

func (c column) numeric() bool { return c.kind == countKind || c.kind == numberKind }

// WriteTable writes the sheet for a terminal.
func (s *Sheet) WriteTable(w io.Writer, indent string) error {
	const recordShown, rowsLinedUp = 80, 10_000 // Later rows may widen a column.
	table := textfmt.Table{Indent: indent, Right: func(i int) bool { return s.columns[i].numeric() }}
	table.Add(s.flatNames()...)
	err := s.rows(func(cells []string) error {
		for i, c := range s.columns {
			if cells[i] = cmp.Or(cells[i], "null"); c.kind == recordKind {
				cells[i] = textfmt.Shorten(cells[i], recordShown)
			}
		}
		table.Add(cells...)
		if table.Len() < rowsLinedUp {
			return nil
		}
		return table.Write(w)
	})
	if err != nil {
		return err
	}
	return table.Write(w)
}

func (s *Sheet) writeJSON(w *bufio.Writer) error {
	if s.lines != nil {
		return s.lines(func(line []byte) error {
			_, _ = w.Write(line) // The next write reports a failure.
			return w.WriteByte('\n')
		})
	}
	// between has the JSON text that comes before each cell, and after the last.
	between, group := make([][]byte, len(s.columns)+1), ""
	for i, c := range append(slices.Clone(s.columns), column{}) {
		var text []byte
		if group != "" && c.group != group {
			text = append(text, '}')
		}
		if i == s.keyAt && c.group != "key" {
			text = append(text, `,"key":{}`...)
		}
		if text = append(text, ','); c.group != "" && c.group != group {
			text = append(jsonfields.AppendString(text, c.group), ":{"...)
		}
		if between[i], group = append(jsonfields.AppendString(text, c.name), ':'), c.group; i == len(s.columns) {
			between[i] = append(text[:len(text)-1], "}\n"...)
		}
	}
	between[0][0] = '{'
	var line []byte
	return s.rows(func(cells []string) error {
		line = line[:0]
		for i, cell := range cells {
			if line = append(line, between[i]...); cell == "" || s.columns[i].numeric() || s.columns[i].kind == flagKind {
				line = append(line, cmp.Or(cell, "null")...)
			} else {
				line = jsonfields.AppendString(line, cell)
			}
		}
		_, err := w.Write(append(line, between[len(cells)]...))
		return err
	})
}

// escapeFormula keeps a spreadsheet from taking text for a formula.
func escapeFormula(text string) string {
	if start := strings.TrimLeft(text, " \n"); start != "" && strings.ContainsAny(start[:1], "=+-@\t\r") {
		return "'" + text
	}
	return text
}

func (s *Sheet) writeCSV(to io.Writer) error {
	w, header := csv.NewWriter(to), s.flatNames()
	for i, name := range header {
		header[i] = escapeFormula(name)
	}
	_ = w.Write(header) // Error reports a failure.
	err := s.rows(func(cells []string) error {
		for i, c := range s.columns {
			if !c.numeric() {
				cells[i] = escapeFormula(cells[i])
			}
		}
		return w.Write(cells)
	})
	w.Flush()
	return cmp.Or(err, w.Error())
}
