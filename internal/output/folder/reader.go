package folder

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// openUnverified refuses a file that has changed size since its commit.
func openUnverified(ctx context.Context, dir string, file File) (io.ReadCloser, error) {
	path := storage.Join(dir, file.Path)
	found, err := storage.Stat(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("summary.json lists a file that can't be read: %w", err)
	}
	if err := checkSize(path, found.Size, file); err != nil {
		return nil, err
	}
	return storage.Stream(ctx, path, 0, file.Bytes)
}

// SmallFile is the size up to which a file is held in memory while it is read. A larger one is read twice.
const SmallFile = 8 << 20

// open verifies a file before it gives any of it, since a reader may print or publish as it goes.
func open(ctx context.Context, dir string, file File) (io.ReadCloser, error) {
	if file.CRC32C != "" && file.Bytes <= SmallFile {
		data, err := ReadWhole(ctx, dir, file)
		return io.NopCloser(bytes.NewReader(data)), err
	}
	if file.CRC32C != "" {
		if err := Verify(ctx, dir, file); err != nil {
			return nil, err
		}
	}
	return openUnverified(ctx, dir, file)
}

// ReadWhole reads and verifies a committed file.
func ReadWhole(ctx context.Context, dir string, file File) ([]byte, error) {
	stream, err := openUnverified(ctx, dir, file)
	if err != nil {
		return nil, err
	}
	defer storage.Release(stream)
	data := make([]byte, file.Bytes)
	if _, err := io.ReadFull(stream, data); err != nil {
		return nil, fmt.Errorf("%s: %w", storage.Join(dir, file.Path), err)
	}
	return data, file.CRC32C.Check(storage.Join(dir, file.Path), data)
}

// Lines calls each for every line of committed files. A line lasts only for that call.
func Lines(ctx context.Context, dir string, files []File, each func(line []byte) error) error {
	for _, file := range files {
		if err := lines(ctx, dir, file, each); err != nil {
			return err
		}
	}
	return nil
}

func lines(ctx context.Context, dir string, file File, each func(line []byte) error) error {
	stream, err := open(ctx, dir, file)
	if err != nil {
		return err
	}
	defer storage.Release(stream)
	scanner := bufio.NewScanner(stream)
	scanner.Buffer(make([]byte, min(file.Bytes+1, flushSize)), math.MaxInt)
	for n := 1; scanner.Scan(); n++ {
		if err := each(scanner.Bytes()); errors.As(err, new(damagedLineError)) {
			return fmt.Errorf("%s:%d is damaged: %w", storage.Join(dir, file.Path), n, err)
		} else if err != nil {
			return err
		}
	}
	return errors.Join(scanner.Err(), ctx.Err())
}

// A damagedLineError is a fault in a line of a committed file.
type damagedLineError struct{ error }

// A LineParser reads members of the lines that an Encoder wrote. After a fault it gives zeros, and Err reports it.
type LineParser struct {
	// Values holds the named members of the last line.
	Values []jsonfields.Value

	picker *jsonfields.Picker
	named  int
	key    []byte
	err    error
}

// NewLineParser reads the named members, and the key of a job with these key fields.
func NewLineParser(keys []string, names ...string) *LineParser {
	p := &LineParser{named: len(names)}
	for _, key := range keys {
		names = append(names, "key."+key)
	}
	// A late line holds a record, which may nest as deep as a record may.
	p.picker, p.Values = jsonfields.NewPicker(names).Enclosing(), make([]jsonfields.Value, len(names))
	return p
}

// Parse moves to a line.
func (p *LineParser) Parse(line []byte) {
	if p.err = p.picker.Pick(line, p.Values); p.err != nil {
		clear(p.Values)
	}
}

// Err reports the first fault of the line.
func (p *LineParser) Err() error {
	if p.err != nil {
		return damagedLineError{p.err}
	}
	return nil
}

func (p *LineParser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// Key gives the line's key, which lasts until the next call.
func (p *LineParser) Key() []byte {
	p.key = p.key[:0]
	for _, value := range p.Values[p.named:] {
		p.key = record.AppendKeyValue(p.key, value.Text)
	}
	return p.key
}

// Int gives the i'th named member.
func (p *LineParser) Int(i int) int64 {
	n, err := strconv.ParseInt(string(p.Values[i].Text), 10, 64)
	p.fail(err)
	return n
}

// Time gives the i'th named member.
func (p *LineParser) Time(i int) int64 { return p.parseTime(p.Values[i].Text) }

func (p *LineParser) parseTime(text []byte) int64 {
	t, err := timetext.ParseTime(text)
	p.fail(err)
	return t
}

// Bytes gives the i'th named member, which is in base64.
func (p *LineParser) Bytes(i int, dst []byte) []byte {
	dst, err := base64.StdEncoding.AppendDecode(dst, p.Values[i].Text)
	p.fail(err)
	return dst
}

// Windows gives the i'th named member, which is a list of windows.
func (p *LineParser) Windows(i int, dst []eventtime.Window) []eventtime.Window {
	// Each window has four quoted strings: a name, its start, a name and its end.
	var quoted int
	text, from := p.Values[i].Text, -1
	for at, c := range text {
		if c != '"' {
			continue
		} else if from < 0 {
			from = at + 1
			continue
		}
		switch quoted++; quoted % 4 {
		case 2:
			dst = append(dst, eventtime.Window{Start: p.parseTime(text[from:at])})
		case 0:
			dst[len(dst)-1].End = p.parseTime(text[from:at])
		}
		from = -1
	}
	if quoted == 0 || quoted%4 != 0 {
		p.fail(errors.New("it names no missed window"))
	}
	return dst
}

// A Miss is what replay needs of a late event. It lasts only while it is visited.
type Miss struct {
	// Line counts from 0 in the event's file.
	Line        int64
	Key, Values []byte
	Windows     []eventtime.Window
	// Time is the event's, and Watermark the one that it met.
	Time, Watermark int64
	// ID and Unchecked are as in a [LateEvent], and Text is the line.
	ID        StoredID
	Unchecked bool
	Text      []byte
}

// Misses visits the events in a file of late/.
func Misses(ctx context.Context, dir string, keys []string, file File, visit func(*Miss)) error {
	if file.Input != "" { // A record of a join is in no window.
		return nil
	}
	p, miss := NewLineParser(keys, "missed", "values", "id_hash", "event_time", "unchecked", "watermark"), Miss{Line: -1}
	return lines(ctx, dir, file, func(line []byte) error {
		p.Parse(line)
		miss = Miss{Line: miss.Line + 1, Text: line, Key: p.Key(), Windows: p.Windows(0, miss.Windows[:0]), Values: p.Bytes(1, miss.Values[:0])}
		if len(p.Values[5].Text) > 0 {
			miss.Time, miss.Watermark = p.Time(3), p.Time(5)
		}
		if id := wire.NewReader(p.Bytes(2, nil)); id.More() {
			miss.ID, miss.Unchecked = StoredID{id.Hash(), p.Time(3)}, len(p.Values[4].Text) > 0
		}
		if p.Err() == nil {
			visit(&miss)
		}
		return p.Err()
	})
}

// Unreplayed gives the files of late events that the results still lack.
func (s *Summary) Unreplayed() []File {
	return slices.DeleteFunc(s.FilesIn(Late), func(file File) bool { return file.Replayed || file.Expired || s.Kind == KindIncremental })
}

// Waiting counts the events that were set aside, and that a replay could still add to the results.
func (s *Summary) Waiting() (n int64) {
	if s.Batches != nil {
		return s.LateLoaded + s.LateSent - s.LateSentExpired
	}
	for _, file := range s.Unreplayed() {
		n += file.Records
	}
	return n
}

// Lost counts the events that the results lack for good, because retention has let their windows go.
func (s *Summary) Lost() int64 {
	if s.Batches != nil {
		return s.Expired + s.LateSentExpired
	}
	return s.Expired
}
