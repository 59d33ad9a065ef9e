package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
)

type item struct {
	Name string  `parquet:"name"`
	Tags []int32 `parquet:"tags,list"`
}

type everyType struct {
	Old    deprecated.Int96 `parquet:"old"`
	Millis int64            `parquet:"millis,timestamp(millisecond)"`
	Micros int64            `parquet:"micros,timestamp(microsecond:local)"`
	Nanos  int64            `parquet:"nanos,timestamp(nanosecond)"`
	Day    int32            `parquet:"day,date"`
	Price  int64            `parquet:"price,decimal(2:10)"`
	Ratio  float32          `parquet:"ratio"`
	Big    uint32           `parquet:"big"`
	Inner  *item            `parquet:"inner,optional"`
	Items  []item           `parquet:"items,list"`
	Labels map[int32]string `parquet:"labels"`
}

func parquetFile(t *testing.T) []byte {
	t.Helper()
	var file bytes.Buffer
	err := parquet.Write(&file, []everyType{
		{
			Old: deprecated.Int96{1_500_000_000, 0, julianEpoch + 1}, Millis: -1, Micros: 1_000_001, Nanos: 1, Day: 2, Price: -1050, Ratio: 0.1, Big: 1 << 31,
			Inner: &item{"a\n", []int32{1, 2}}, Items: []item{{"b", nil}, {"c", []int32{3, 4}}}, Labels: map[int32]string{7: "x"},
		},
		{Old: deprecated.Int96{0, 0, julianEpoch}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestParquetRowsBecomeObjects(t *testing.T) {
	want := []string{
		`1 {"old":"1970-01-02T00:00:01.5Z","millis":"1969-12-31T23:59:59.999Z","micros":"1970-01-01T00:00:01.000001","nanos":"1970-01-01T00:00:00.000000001Z",` +
			`"day":"1970-01-03","price":-10.50,"ratio":0.1,"big":2147483648,"inner":{"name":"a\n","tags":[1,2]},` +
			`"items":[{"name":"b","tags":[]},{"name":"c","tags":[3,4]}],"labels":{"7":"x"}}`,
		`2 {"old":"1970-01-01T00:00:00Z","millis":"1970-01-01T00:00:00Z","micros":"1970-01-01T00:00:00","nanos":"1970-01-01T00:00:00Z",` +
			`"day":"1970-01-01","price":0.00,"ratio":0,"big":0,"inner":null,"items":[],"labels":{}}`,
	}
	if diff := cmp.Diff(want, objects(t, prepared(t, parquetFile(t)))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestADamagedParquetFileGivesAnErrorAndNoCrash(t *testing.T) {
	whole, random, failed := parquetFile(t), rand.New(rand.NewPCG(1, 2)), 0
	for range 300 {
		damaged := bytes.Clone(whole)
		damaged[random.IntN(len(damaged))] ^= 1 << random.IntN(7)
		if writeParquetRows(io.Discard, bytes.NewReader(damaged), int64(len(damaged))) != nil {
			failed++
		}
	}
	if failed == 0 {
		t.Error("no damage was noticed")
	}
}

func TestParquetInPlaceReadsAsItsTextDoes(t *testing.T) {
	type row struct {
		everyType
		Shop  *string  `parquet:"shop,optional,dict"`
		Cents int32    `parquet:"cents,dict,decimal(2:9)"`
		Note  []byte   `parquet:"note,optional"`
		Paid  *bool    `parquet:"paid,optional"`
		Score *float64 `parquet:"score,optional"`
		Extra string   `parquet:"extra"`
	}
	random, rows := rand.New(rand.NewPCG(1, 2)), make([]row, 3000)
	for i := range rows {
		rows[i] = row{everyType: everyType{
			Old: deprecated.Int96{uint32(i), 0, julianEpoch}, Millis: random.Int64N(200_000) - 100_000, Nanos: random.Int64(), Price: int64(i), Ratio: random.Float32(),
			Items: make([]item, random.IntN(4)),
		}, Cents: random.Int32N(50) - 5, Extra: fmt.Sprintf(`{"n":%d}`, i)}
		if r := &rows[i]; random.IntN(3) > 0 {
			r.Shop, r.Note, r.Paid, r.Score = new(fmt.Sprint("s", random.IntN(9))), []byte{byte(i), 'x'}, new(i%5 < 2), new(random.Float64())
			r.Inner = &item{Name: fmt.Sprint(i)}
		}
	}
	var data bytes.Buffer
	if err := parquet.Write(&data, rows, parquet.MaxRowsPerRowGroup(700), parquet.PageBufferSize(1000)); err != nil {
		t.Fatal(err)
	}
	text := prepared(t, data.Bytes())
	readsAsItsText(t, text, len(rows), "millis", "NANOS", "old", "price", "ratio", "day", "absent", "shop", "cents", "note", "paid", "score")
	readsAsItsText(t, text, len(rows), "millis", "inner.name", "items", "extra.n", "absent.too", "shop")
}

func readsAsItsText(t *testing.T, text Part, rows int, names ...string) {
	t.Helper()
	native, err := Prepare(t.Context(), text.File, Wanted{Names: names, ByColumn: true}, "")
	if err != nil || native.Syntax != parquetSyntax {
		t.Fatalf("it is not read in place: %v", err)
	}
	read := func(part Part, size int64) (picked, fetched []string) {
		fields, values := part.Fields(names), make([]jsonfields.Value, len(names))
		for _, block := range part.Blocks(size) {
			r, err := block.Open(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			var extents []Extent
			for batch := new(Batch); r.Fill(fields, batch); {
				for row := range int32(batch.Rows) {
					for i := range values {
						values[i] = batch.Columns[i].Texts().At(row)
					}
					picked = append(picked, fmt.Sprint(batch.Faults, values))
					if record := batch.Record(row); len(picked)%7 < 2 {
						extents = append(extents, Extent{record.Offset, len(record.Raw)})
					}
				}
			}
			err = part.Fetch(t.Context(), extents, func(_ int, raw []byte) error {
				fetched = append(fetched, string(raw))
				return nil
			})
			if err := errors.Join(err, r.Err(), r.Close()); err != nil {
				t.Fatal(err)
			}
		}
		return picked, fetched
	}
	wantPicked, wantFetched := read(text, 1<<30)
	for _, size := range []int64{5000, 200_000, 1 << 30} {
		picked, fetched := read(native, size)
		if diff := cmp.Diff(wantPicked, picked) + cmp.Diff(wantFetched, fetched); diff != "" || len(picked) != rows {
			t.Errorf("in blocks of %d, %d rows (-text +in place):\n%.2000s", size, len(picked), diff)
		}
	}
}

// omitsEmpty compresses no values to no bytes, as Java's writer does.
type omitsEmpty struct{ compress.Codec }

func (c omitsEmpty) Encode(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst[:0], nil
	}
	return c.Codec.Encode(dst, src)
}

type halfType struct{ parquet.Type }

func (halfType) LogicalType() *format.LogicalType {
	return &format.LogicalType{Value: new(format.Float16Type)}
}

func TestParquetHalvesTimesAndEmptyPages(t *testing.T) {
	schema := parquet.NewSchema("e", parquet.Group{
		"clock": parquet.Time(parquet.Millisecond), "half": parquet.Leaf(halfType{parquet.FixedLenByteArrayType(2)}), "none": parquet.Optional(parquet.Leaf(parquet.FloatType)),
	})
	var data bytes.Buffer
	w := parquet.NewWriter(&data, schema, parquet.DataPageVersion(2), parquet.Compression(omitsEmpty{&parquet.Snappy}))
	_, err := w.WriteRows([]parquet.Row{{
		parquet.Int32Value(3_723_500).Level(0, 0, 0), parquet.FixedLenByteArrayValue([]byte{0x66, 0x2e}).Level(0, 0, 1), parquet.NullValue().Level(0, 0, 2),
	}})
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{`1 {"clock":"01:02:03.5","half":0.1,"none":null}`}, objects(t, prepared(t, data.Bytes()))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAPageOfOnlyNullsNeedsNoBytes(t *testing.T) {
	for _, codec := range []compress.Codec{&parquet.Snappy, &parquet.Gzip, &parquet.Zstd, &parquet.Lz4Raw} {
		schema := parquet.NewSchema("e", parquet.Group{
			"n": parquet.Int(64), "none": parquet.Optional(parquet.Int(64)), "text": parquet.Optional(parquet.Encoded(parquet.String(), &parquet.Plain)),
		})
		var data bytes.Buffer
		w := parquet.NewWriter(&data, schema, parquet.DataPageVersion(2), parquet.Compression(omitsEmpty{codec}))
		_, err := w.WriteRows([]parquet.Row{{parquet.Int64Value(7).Level(0, 0, 0), parquet.NullValue().Level(0, 0, 1), parquet.NullValue().Level(0, 0, 2)}})
		if err := errors.Join(err, w.Close()); err != nil {
			t.Fatal(err)
		}
		part := prepared(t, data.Bytes())
		if diff := cmp.Diff([]string{`1 {"n":7,"none":null,"text":null}`}, objects(t, part)); diff != "" {
			t.Errorf("with %v (-want +got):\n%s", codec, diff)
		}
		readsAsItsText(t, part, 1, "n", "none", "text")
	}
}
