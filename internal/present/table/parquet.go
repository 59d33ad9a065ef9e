package table

import (
	"io"
	"slices"
	"strconv"

	"github.com/parquet-go/parquet-go"

	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// orderedGroup keeps the columns in the sheet's order, where a parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	names []string
}

func (g orderedGroup) Fields() []parquet.Field {
	fields := g.Group.Fields()
	slices.SortFunc(fields, func(a, b parquet.Field) int { return slices.Index(g.names, a.Name()) - slices.Index(g.names, b.Name()) })
	return fields
}

func (k kind) parquetNode() parquet.Node {
	switch k {
	case timeKind:
		return parquet.Timestamp(parquet.Millisecond)
	case flagKind:
		return parquet.Leaf(parquet.BooleanType)
	case countKind:
		return parquet.Int(64)
	case numberKind:
		return parquet.Leaf(parquet.DoubleType)
	default:
		return parquet.String()
	}
}

func (k kind) parquetValue(cell string) (parquet.Value, error) {
	switch k {
	case timeKind:
		t, err := timetext.ParseTime([]byte(cell))
		return parquet.Int64Value(t), err
	case flagKind:
		return parquet.BooleanValue(cell == "true"), nil
	case countKind:
		n, err := strconv.ParseInt(cell, 10, 64)
		return parquet.Int64Value(n), err
	case numberKind:
		f, err := strconv.ParseFloat(cell, 64)
		return parquet.DoubleValue(f), err
	default:
		return parquet.ByteArrayValue([]byte(cell)), nil
	}
}

func (s *Sheet) writeParquet(to io.Writer) error {
	group := orderedGroup{parquet.Group{}, s.flatNames()}
	for i, c := range s.columns {
		group.Group[group.names[i]] = parquet.Optional(c.kind.parquetNode())
	}
	w := parquet.NewWriter(to, parquet.NewSchema("tidemark", group), parquet.Compression(&parquet.Zstd), parquet.MaxRowsPerRowGroup(1<<20))
	row := make(parquet.Row, len(s.columns))
	err := s.rows(func(cells []string) error {
		for i, cell := range cells {
			row[i] = parquet.NullValue().Level(0, 0, i)
			if cell != "" {
				value, err := s.columns[i].kind.parquetValue(cell)
				if err != nil {
					return err
				}
				row[i] = value.Level(0, 1, i)
			}
		}
		_, err := w.WriteRows([]parquet.Row{row})
		return err
	})
	if err != nil {
		return err
	}
	return w.Close()
}
