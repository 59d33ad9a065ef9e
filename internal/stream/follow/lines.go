package follow

import (
	"bytes"
	"cmp"
	"encoding/json"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A place is how far an input has been read. It is stored by the names of its exported fields.
type place struct {
	Latest int64
	// Offset and Line count what has been taken of the file in hand, whose Layout is nil until it shows.
	Offset, Line int64
	Layout       *source.Layout
	// Commas says that the file's lines are JSON objects with a comma after each.
	Commas bool
	// Skipping says that the rest of a line that was too long is still to come.
	Skipping bool

	// The file is known under any name by the first and last bytes taken. Only their hashes are stored, so that a
	// position holds no record that may have to be erased.
	HeadHash, TailHash uint64
	head, tail         []byte
	// Many files may have the same long header, so it is known by the start of its first records too.
	BodyAt, BodyLength int64
	BodyHash           uint64
	// Inode and Written are the file's number and time when something was last taken. They may be zero.
	Inode   uint64
	Written time.Time

	// Modified is a time before which no rotated file was last written, unless it is known or older than the job.
	Modified time.Time
	// Earlier holds the places in the files that came before it. An older position has Done, their first bytes' hashes.
	Earlier []*place
	Done    []uint64
	// Previous is the layout of the last table, for a file that has lost its header.
	Previous *source.Layout
	// Targets holds the last two files that the input's path has been a link to.
	Targets []string

	name   string
	wanted source.Wanted
	// stride is how much of a file is read at a time, unless a record is longer. Zero stands for readSize.
	stride int
	// quotedSince is when a last row was first found to end inside quotes.
	quotedSince time.Time
}

const (
	// knownBy is the size of head and tail.
	knownBy = 1024
	// quoteTime is how long the rest of a quoted cell is waited for. After that the quote is taken for a stray one.
	quoteTime = 5 * time.Second
)

// A fileName is the [stream.Metadata] of a file's records, whose Position is their line.
type fileName string

// Field finds nothing: a line has only its own.
func (fileName) Field(*stream.Message, string) (string, bool) { return "", false }

func (name fileName) Origin(m *stream.Message) (folder.Source, map[string]string) {
	return folder.Source{File: string(name), Line: m.Position}, nil
}

// batcher hands the file's records over in its order.
func (p *place) batcher(handle stream.Handler) *stream.Batcher {
	return &stream.Batcher{Handle: func(b *stream.Batch) { p.Latest = handle.InOrder(b, p.Latest) }}
}

// restart begins another file of the same input.
func (p *place) restart() {
	if p.Layout != nil && p.Layout.Quotes() {
		p.Previous = p.Layout
	}
	p.Offset, p.Line, p.Layout, p.Commas, p.Skipping, p.head, p.tail = 0, 0, nil, false, false, nil, nil
	p.BodyAt, p.BodyLength, p.BodyHash = 0, 0, 0
}

// isFresh reports whether nothing has been taken of the file in hand.
func (p *place) isFresh() bool { return p.Line == 0 && !p.Skipping }

// take handles the whole records at the start of text, and gives their length. A last line without its end waits,
// unless the text is final.
func (p *place) take(text []byte, final bool, handle stream.Handler) (taken int, err error) {
	fresh := p.isFresh()
	if fresh && p.Layout == nil && bytes.IndexByte(text, 0) >= 0 { // Such a file may have no line end to wait for.
		if _, err := source.LayoutOfLines(text, p.name, p.wanted); err != nil {
			return 0, err
		}
	}
	if taken = p.whole(text, final); p.Skipping || taken == 0 && len(text) > source.MaxRecord {
		taken = p.skipLong(text, handle)
	} else if err := p.handleLines(text[:taken], handle); err != nil {
		return 0, err
	}
	if fresh && taken > 0 {
		start := int64(0)
		if p.Layout != nil {
			start = p.Layout.Start
		}
		if start == int64(taken) && !final { // A header alone doesn't tell this file from the next, so it waits too.
			p.restart()
			return 0, nil
		}
		body := text[start:min(start+knownBy, int64(taken))]
		p.BodyAt, p.BodyLength, p.BodyHash = p.Offset+start, int64(len(body)), xxh3.Hash(body)
	}
	p.head = append(p.head, text[:min(taken, knownBy-len(p.head))]...)
	p.tail = append(p.tail, text[max(0, taken-knownBy):taken]...)
	p.tail, p.Offset = p.tail[max(0, len(p.tail)-knownBy):], p.Offset+int64(taken)
	if taken > 0 {
		p.HeadHash, p.TailHash = xxh3.Hash(p.head), xxh3.Hash(p.tail)
	}
	return taken, nil
}

// whole gives the length of the whole records at the start of text.
func (p *place) whole(text []byte, final bool) int {
	end := bytes.LastIndexByte(text, '\n') + 1
	if end == 0 && (p.Layout == nil && bytes.Count(text, []byte("\r")) > 1 || p.Layout != nil && p.Layout.Terminator == '\r') {
		end = bytes.LastIndexByte(text, '\r') + 1
	}
	if final {
		return len(text)
	} else if !p.mayQuoteLineEnds(text) {
		return end
	}
	closed, _ := closedRecords(text[:end])
	if closed > 0 || end == 0 {
		p.quotedSince = time.Time{}
		return closed
	}
	if p.quotedSince = cmp.Or(p.quotedSince, time.Now()); time.Since(p.quotedSince) < quoteTime && len(text) < readSize {
		return 0
	}
	p.quotedSince = time.Time{}
	return end
}

func (p *place) mayQuoteLineEnds(text []byte) bool {
	if p.Layout == nil {
		return !bytes.HasPrefix(text, []byte("{"))
	}
	return p.Layout.Quotes()
}

// closedRecords measures the lines up to the last that ends outside quotes, and counts the records in those.
func closedRecords(lines []byte) (length, records int) {
	at, quotes := 0, 0
	for line := range bytes.Lines(lines) {
		at, quotes = at+len(line), quotes+bytes.Count(line, []byte(`"`))
		if quotes%2 == 0 {
			length, records = at, records+1
		}
	}
	return length, records
}

func (p *place) handleLines(text []byte, handle stream.Handler) (err error) {
	if p.Layout == nil && len(text) > 0 {
		wanted := p.wanted
		if p.Commas = hasCommas(text, wanted); p.Commas {
			wanted.Format = "jsonl"
		}
		if p.Layout, err = source.LayoutOfLines(text, p.name, wanted); err != nil {
			return err
		} else if p.Layout != nil {
			text, p.Line = text[p.Layout.Start:], p.Line+int64(p.Layout.StartLine)
		} else if p.Previous != nil {
			p.Layout = p.Previous.Continued(text)
		}
	}
	m := stream.Message{Layout: cmp.Or(p.Layout, &source.JSON), Arrival: windowing.NoTime, Metadata: fileName(p.name)}
	batcher := p.batcher(handle)
	defer batcher.Flush()
	records := m.Layout.Lines(text)
	defer storage.Release(records)
	for headers := 0; ; {
		more := records.Next()
		if records.Headers > headers {
			headers, p.Layout = records.Headers, new(records.Layout)
			m.Layout = p.Layout
		}
		if !more {
			break
		}
		m.Data, m.Unreadable, m.Position = records.Raw, nil, p.Line+int64(records.Line)
		if records.TooLarge {
			m.Unreadable = source.ErrTooLarge
		}
		if p.Commas && !records.TooLarge {
			m.Data = bytes.Trim(m.Data, ", \t\r")
			if len(m.Data) == 0 {
				continue
			}
		}
		batcher.Add(&m)
	}
	p.Line += int64(records.Lines())
	return records.Err()
}

// hasCommas reports whether the first line is one JSON object and a comma. A run on files reads such text as a series
// of objects, and so must one that follows it.
func hasCommas(text []byte, wanted source.Wanted) bool {
	line := bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if end := bytes.IndexAny(line, "\r\n"); end >= 0 {
		line = bytes.TrimSpace(line[:end])
	}
	object, found := bytes.CutSuffix(line, []byte(","))
	return found && (wanted.Format == "" || wanted.Format == "json") && wanted.Pattern == "" && bytes.HasPrefix(object, []byte("{")) && json.Valid(object)
}

// skipLong rejects a line that is past the limit, and takes as much of it as has come.
func (p *place) skipLong(text []byte, handle stream.Handler) int {
	if !p.Skipping {
		batcher := p.batcher(handle)
		batcher.Add(&stream.Message{
			Data: text[:source.KeptOfTooLarge], Unreadable: source.ErrTooLarge, Arrival: windowing.NoTime, Position: p.Line + 1, Metadata: fileName(p.name),
		})
		batcher.Flush()
	}
	end := bytes.IndexByte(text, '\n')
	if p.Skipping = end < 0; p.Skipping {
		return len(text)
	}
	p.Line++
	return end + 1
}
