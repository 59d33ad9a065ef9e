package source

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/encoding/bitpacked"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

var errPage = errors.New("the Parquet file is damaged: a page is not as its header says")

// A pageReader reads the pages of a column with one value a row. Unlike the library's, it passes over a page without
// reading it, and leaves plain values where they were unpacked. The codecs and the encodings are the library's.
type pageReader struct {
	file *sharedFile
	leaf *parquet.Column
	// groups is those not yet begun, and chunk is nil between two.
	groups []format.RowGroup
	chunk  *io.SectionReader
	header format.PageHeader
	*pageMemory
}

// pageMemory is handed from one reader to the next, since a page can have megabytes.
type pageMemory struct {
	in                   *bufio.Reader
	packed, levels       []byte
	indexes              []int32
	inPage, inDictionary pageValues
}

var pageMemories = sync.Pool{New: func() any { return new(pageMemory) }}

func newPageReader(file *sharedFile, leaf *parquet.Column) pageReader {
	memory, size := pageMemories.Get().(*pageMemory), 16<<10
	if storage.IsRemote(file.path) {
		size = 256 << 10
	}
	if memory.in == nil || memory.in.Size() != size {
		memory.in = bufio.NewReaderSize(nil, size)
	}
	return pageReader{file: file, leaf: leaf, groups: file.Metadata().RowGroups, pageMemory: memory}
}

func (p *pageReader) close() {
	if p.pageMemory != nil {
		p.in.Reset(nil)
		pageMemories.Put(p.pageMemory)
		p.pageMemory = nil
	}
}

// unread counts the chunk's bytes that are still to come.
func (p *pageReader) unread() int64 {
	at, _ := p.chunk.Seek(0, io.SeekCurrent) // Only a negative place fails.
	return p.chunk.Size() - at + int64(p.in.Buffered())
}

// skipGroups passes over the whole row groups within so many rows, unless one is begun, and gives the rows left.
func (p *pageReader) skipGroups(rows int64) int64 {
	for (p.chunk == nil || p.unread() == 0) && len(p.groups) > 0 && p.groups[0].NumRows <= rows {
		rows, p.groups = rows-p.groups[0].NumRows, p.groups[1:]
	}
	return rows
}

// nextHeader moves to the next page, in this row group or a later one, and reports whether that began a group.
func (p *pageReader) nextHeader() (began bool, err error) {
	for p.chunk == nil || p.unread() == 0 {
		if p.skipGroups(0); len(p.groups) == 0 {
			return false, errNoPage
		}
		chunk := &p.groups[0].Columns[p.leaf.Index()].MetaData
		start := chunk.DataPageOffset
		if chunk.DictionaryPageOffset != 0 {
			start = chunk.DictionaryPageOffset
		}
		p.chunk = io.NewSectionReader(p.file.reader, start, min(chunk.TotalCompressedSize, p.file.Size()-start))
		p.in.Reset(p.chunk)
		p.groups, began = p.groups[1:], true
	}
	p.header = format.PageHeader{}
	if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(p.in)).Decode(&p.header); err != nil {
		return began, fmt.Errorf("the header of a page: %w", cutShort(err))
	}
	if size := p.header.CompressedPageSize; size < 0 || int64(size) > p.unread() || p.header.UncompressedPageSize < 0 || p.rows() < 0 {
		return began, errPage
	}
	return began, nil
}

// cutShort keeps the end of a page from passing for that of the records.
func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// rows gives 0 for a page that is no data page.
func (p *pageReader) rows() int {
	switch p.header.Type {
	case format.DataPage:
		return int(p.header.DataPageHeader.V.NumValues)
	case format.DataPageV2:
		return int(p.header.DataPageHeaderV2.V.NumValues)
	default:
		return 0
	}
}

func (p *pageReader) skipPage() error {
	size := int(p.header.CompressedPageSize)
	if size <= p.in.Buffered() {
		_, err := p.in.Discard(size)
		return err
	}
	_, err := p.chunk.Seek(int64(size-p.in.Buffered()), io.SeekCurrent)
	p.in.Reset(p.chunk)
	return err
}

// unpack reads the page, whose first bytes may be left unpacked, and keeps the rest in the memory of some values.
func (p *pageReader) unpack(into *pageValues, leftUnpacked int, packed bool) (first, rest []byte, err error) {
	codec := p.leaf.Compression()
	packed = packed && codec != nil && codec.CompressionCodec() != format.Uncompressed
	buffer := &into.page
	if packed {
		buffer = &p.packed
	}
	*buffer = wire.Resized(*buffer, int(p.header.CompressedPageSize))
	page := slices.Clip(*buffer)
	if _, err := io.ReadFull(p.in, page); err != nil {
		return nil, nil, cutShort(err)
	}
	if p.header.CRC != 0 && uint32(p.header.CRC) != crc32.ChecksumIEEE(page) {
		return nil, nil, errors.New("the Parquet file is damaged: a page doesn't match its checksum")
	}
	if first, rest = page[:leftUnpacked], page[leftUnpacked:]; !packed {
		return first, rest, nil
	}
	if len(rest) == 0 { // Spark's writer of version 2 doesn't pack the values of a page that has only nulls.
		return first, nil, nil
	}
	into.page, err = codec.Decode(wire.Resized(into.page, int(p.header.UncompressedPageSize)), rest)
	return first, slices.Clip(into.page), cutShort(err)
}

func (p *pageReader) readDictionary() error {
	_, data, err := p.unpack(&p.inDictionary, 0, true)
	if err != nil {
		return err
	}
	return p.inDictionary.decode(p.leaf.Type(), format.Plain, data, int(p.header.DictionaryPageHeader.V.NumValues))
}

// readData gives a data page's definition levels as they are encoded, and its values.
func (p *pageReader) readData() (levels, data []byte, levelsAs, dataAs format.Encoding, err error) {
	if p.header.Type == format.DataPageV2 {
		h := &p.header.DataPageHeaderV2.V
		levels, data, err = p.unpack(&p.inPage, int(h.RepetitionLevelsByteLength)+int(h.DefinitionLevelsByteLength), !h.IsCompressed.Valid || h.IsCompressed.V)
		if err == nil {
			levels = levels[h.RepetitionLevelsByteLength:]
		}
		return levels, data, format.RLE, h.Encoding, err
	}
	h := &p.header.DataPageHeader.V
	if _, data, err = p.unpack(&p.inPage, 0, true); err == nil && p.leaf.MaxDefinitionLevel() > 0 {
		end := 4 + int(binary.LittleEndian.Uint32(data))
		levels, data = data[4:end], data[end:]
	}
	return levels, data, h.DefinitionLevelEncoding, h.Encoding, err
}

// decodeLevels gives nil for a page with no null.
func (p *pageReader) decodeLevels(data []byte, as format.Encoding) (levels []byte, err error) {
	present, rows := p.leaf.MaxDefinitionLevel(), p.rows()
	run, size := binary.Uvarint(data)
	if present == 0 || as == format.RLE && run == uint64(rows)<<1 && size > 0 && size < len(data) && int(data[size]) == present {
		return nil, nil
	}
	var decoder encoding.Encoding = &rle.Encoding{BitWidth: bits.Len(uint(present))}
	if as == format.BitPacked {
		decoder = &bitpacked.Encoding{BitWidth: bits.Len(uint(present))}
	}
	if p.levels, err = decoder.DecodeLevels(p.levels[:0], data); err != nil {
		return nil, cutShort(err)
	} else if len(p.levels) < rows {
		return nil, errPage
	}
	return p.levels[:rows], nil
}

func (p *pageReader) decodeIndexes(data []byte, count int) (err error) {
	if p.indexes, err = parquet.RLEDictionary.DecodeInt32(p.indexes[:0], data); err != nil {
		return cutShort(err)
	}
	p.indexes = append(p.indexes, make([]int32, max(0, count-len(p.indexes)))...)[:count] // Some writers leave out the last zeros.
	if count > 0 && len(data) > 0 && data[0] >= 32 && slices.Min(p.indexes) < 0 {
		return errPage
	}
	return nil
}

// pageValues holds the values of a page or a dictionary that aren't null, in the field for their kind.
type pageValues struct {
	kind     encoding.Kind
	count    int
	int32s   []int32
	int64s   []int64
	float64s []float64
	// A text runs from its offset to gap bytes before the next.
	bytes   []byte
	offsets []uint32
	gap     uint32
	others  []parquet.Value

	// page and decoded are the memory that those may point into.
	page, decoded []byte
}

func (p *pageValues) decode(t parquet.Type, as format.Encoding, data []byte, count int) (err error) {
	p.count, p.gap = count, 0
	values := t.NewValues(data, nil)
	if p.kind = values.Kind(); as == format.Plain && p.kind == encoding.ByteArray {
		return p.findTexts(data)
	}
	if as != format.Plain && count > 0 {
		if values, err = t.Decode(t.NewValues(p.decoded[:0], p.offsets[:0]), data, parquet.LookupEncoding(as)); err != nil {
			return cutShort(err)
		}
		p.decoded, _ = values.Data()
	}
	// Clipping makes too few values a fault, where the memory would have room for more.
	switch p.kind {
	case encoding.Int32:
		p.int32s = slices.Clip(values.Int32())[:count]
	case encoding.Int64:
		p.int64s = slices.Clip(values.Int64())[:count]
	case encoding.Double:
		p.float64s = slices.Clip(values.Double())[:count]
	case encoding.ByteArray:
		if p.bytes, p.offsets = values.ByteArray(); count > 0 && len(p.offsets) <= count {
			return errPage
		}
	default:
		return p.decodeOthers(t, values)
	}
	return nil
}

// findTexts walks plain texts, each of which follows its length.
func (p *pageValues) findTexts(data []byte) error {
	const gap = 4
	if p.count > len(data)/gap {
		return errPage
	}
	offsets, at := wire.Resized(p.offsets, p.count+1), 0
	for n := range offsets[:p.count] {
		offsets[n] = uint32(at + gap)
		at += gap + int(binary.LittleEndian.Uint32(data[at:at+gap]))
	}
	if at > len(data) {
		return errPage
	}
	offsets[p.count] = uint32(at + gap)
	p.bytes, p.offsets, p.gap = data, offsets, gap
	return nil
}

func (p *pageValues) decodeOthers(t parquet.Type, values encoding.Values) error {
	width := int64(t.Length()) // in bits, except for bytes
	if p.kind == encoding.FixedLenByteArray {
		width *= 8
	}
	data, _ := values.Data()
	if width*int64(p.count) > 8*int64(len(data)) {
		return errPage
	}
	if p.others = wire.Resized(p.others, p.count); p.count == 0 {
		return nil
	}
	if n, _ := t.NewPage(0, p.count, values).Values().ReadValues(p.others); n < p.count { // The error only tells of the page's end.
		return errPage
	}
	return nil
}

func (p *pageValues) textAt(n int) []byte { return p.bytes[p.offsets[n] : p.offsets[n+1]-p.gap] }

func (p *pageValues) value(n int) parquet.Value {
	switch p.kind {
	case encoding.Int32:
		return parquet.Int32Value(p.int32s[n])
	case encoding.Int64:
		return parquet.Int64Value(p.int64s[n])
	case encoding.Double:
		return parquet.DoubleValue(p.float64s[n])
	case encoding.ByteArray:
		return parquet.ByteArrayValue(p.textAt(n))
	}
	return p.others[n]
}
