package folder

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// FillsExtension ends the name of a file of fills.
const FillsExtension = ".fills"

// HoldsFills reports whether the file holds [Fills].
func (f File) HoldsFills() bool { return f.In(State) && strings.HasSuffix(f.Path, FillsExtension) }

// Fills has, by key, the windows that get a row once the folder's time has reached them. It stands for the events behind
// those rows, which the folder doesn't have: they were a run's input, or an archive's, or retention has dropped them.
type Fills map[string]windowing.Spans

// Add adds windows to a key's.
func (f Fills) Add(key string, windows eventtime.Span) {
	if windows.Empty() {
		return
	}
	spans := f[key]
	spans.Add(windows)
	f[key] = spans
}

// Has reports whether the window with a number is among a key's.
func (f Fills) Has(key []byte, n int64) bool {
	spans := f[string(key)]
	at, _ := slices.BinarySearchFunc(spans, n, func(span eventtime.Span, n int64) int { return cmp.Compare(span.To-1, n) })
	return at < len(spans) && spans[at].From <= n
}

// Within gives the part that lies among some windows.
func (f Fills) Within(windows eventtime.Span) Fills {
	part := Fills{}
	for key, spans := range f {
		for _, span := range spans {
			part.Add(key, span.Within(windows))
		}
	}
	return part
}

// From gives the part from the window with a number on.
func (f Fills) From(first int64) Fills {
	return f.Within(eventtime.Span{From: first, To: eventtime.EndOfTime})
}

// Count counts the windows of all keys.
func (f Fills) Count() (rows int64) {
	for _, spans := range f {
		rows += spans.Before(eventtime.EndOfTime)
	}
	return rows
}

// Each visits every window of every key.
func (f Fills) Each(windows eventtime.Windows, visit func(key []byte, window eventtime.Window)) {
	for key, spans := range f {
		for _, span := range spans {
			for n := span.From; n < span.To; n++ {
				if window := windows.At(n); !window.Empty() {
					visit([]byte(key), window)
				}
			}
		}
	}
}

// Read adds the fills in those of the files that hold some.
func (f Fills) Read(ctx context.Context, dir string, files []File) error {
	for _, file := range files {
		if !file.HoldsFills() {
			continue
		}
		data, err := ReadWhole(ctx, dir, file)
		if err != nil {
			return err
		}
		for r := wire.NewReader(data); r.More(); {
			f.Add(string(r.Bytes()), eventtime.Span{From: r.Int(), To: r.Int()})
		}
	}
	return nil
}

// WriteFills adds fills to such a file.
func (w *Writer) WriteFills(fills Fills, windows eventtime.Windows) {
	for _, key := range slices.Sorted(maps.Keys(fills)) {
		for _, span := range fills[key] {
			w.Buffer = binary.AppendVarint(binary.AppendVarint(wire.AppendBytes(w.Buffer, []byte(key)), span.From), span.To)
			w.WroteAbout(windows.Bounds(span))
		}
	}
}

// Write gives a file of the fills, or none if there are none.
func (f Fills) Write(ctx context.Context, run Run, windows eventtime.Windows) ([]File, error) {
	w := run.CreateNamed(ctx, State, 0, FillsExtension)
	defer w.Discard()
	w.WriteFills(f, windows)
	return Close(w)
}

// GreatestFilled gives the event time up to which a folder's fill goes. Where that wasn't recorded, the last row tells.
func (s *Summary) GreatestFilled(windows eventtime.Windows) int64 {
	if s.FilledUntil.Known {
		return s.FilledUntil.Millis
	}
	greatest := eventtime.EarliestTime
	for _, file := range s.FilesIn(Results) {
		if file.To.Known {
			greatest = max(greatest, windows.At(windows.Of(file.To.Millis).From-1).Start)
		}
	}
	return greatest
}
