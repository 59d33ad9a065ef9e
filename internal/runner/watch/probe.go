// Package watch tells the program that runs a pipeline how it stands.
//
// Beam's own metrics won't do: a runner gives them late or only at the end, and they can't name a partition. So each step
// that is [Watched] gets a [Probe], which keeps notes in the memory of its worker. A worker in another process also writes
// them to a folder. A [Watcher] adds up the notes of all workers. No step keeps any state in the runner for this.
package watch

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
)

// A Watched is a DoFn that takes a probe just before its pipeline runs, and says what it is.
type Watched interface{ Watch(Probe) Role }

// A Role is what a step is to those who watch.
type Role struct {
	Kind Kind
	// Name is empty if the step's scope is to give one.
	Name string
	// Asides names, by their numbers, the outputs of which it is a loss if nothing reads them.
	Asides map[int]string
}

// A Kind says which notes a step keeps.
type Kind int

const (
	// Other counts only its asides. So does PartOfSource, in the name of the source before it.
	Other Kind = iota
	PartOfSource
	// Source tells of its readers.
	Source
	// Judge counts outcomes.
	Judge
)

// The asides.
const Late, Rejected, Unwindowed, Unhealable = "late", "rejected", "unwindowed", "unhealable"

// A Delaying is a DoFn whose own watermark trails that of its input by lag, and that of whose output trails its own by hold.
type Delaying interface{ Delay() (lag, hold int64) }

// A Probe takes the notes of one step. The zero value drops them.
type Probe struct {
	Run  string
	Step int
	// Dir is empty unless the notes are to be written there.
	Dir string
	// Unread has the asides that are to be counted in Beam's metrics, since nothing else reaches the watcher.
	Unread []string
}

// Count adds to an outcome.
func (p *Probe) Count(outcome string, n int64) {
	p.note(func(notes *stepNotes) { notes.Outcomes[outcome] += n })
}

// SetAside counts elements that go to one of the step's asides.
func (p *Probe) SetAside(ctx context.Context, aside string, n int64) {
	p.note(func(notes *stepNotes) { notes.Asides[aside] += n })
	if slices.Contains(p.Unread, aside) {
		beam.NewCounter(unreadNamespace, counterName(p.Step, aside)).Inc(ctx, n)
	}
}

const unreadNamespace = "unread"

func counterName(step int, aside string) string { return fmt.Sprint(aside, "_of_step_", step) }

// A Reading is how far one reader of a source has come. Its times are in milliseconds.
type Reading struct {
	// Part is one of so many Parts, which share the source.
	Part, Parts int
	// Watermark is nil until there is one, and Greatest until any of its partitions has had an event.
	Watermark, Greatest *int64
	// Slowest is the partition that the watermark waits for, and Quiet is for how long that has had no event.
	Slowest string
	Quiet   time.Duration
	// WaitsForEver says that no idle time would leave that partition out.
	WaitsForEver bool
	// Backlog is negative if it isn't known.
	Backlog int64
	// Outage is the cause, if the source can't be reached. Hold says what else keeps the watermark where it is.
	Outage, Hold string

	// At is set by the probe. After a restart, the newest reading of a part is the one that counts.
	At time.Time
}

// Tell replaces a part's reading.
func (p *Probe) Tell(reading Reading) {
	reading.At = time.Now()
	p.note(func(notes *stepNotes) { notes.Readings[reading.Part] = reading })
}

type stepNotes struct {
	Outcomes, Asides map[string]int64
	Readings         map[int]Reading
}

// notes are those of each step, by its number.
type notes map[int]*stepNotes

func (n notes) of(step int) *stepNotes {
	if n[step] == nil {
		n[step] = &stepNotes{map[string]int64{}, map[string]int64{}, map[int]Reading{}}
	}
	return n[step]
}

func (n notes) add(other notes) {
	for step, from := range other {
		to := n.of(step)
		addCounts(to.Outcomes, from.Outcomes)
		addCounts(to.Asides, from.Asides)
		for reading := range maps.Values(from.Readings) {
			if reading.At.After(to.Readings[reading.Part].At) {
				to.Readings[reading.Part] = reading
			}
		}
	}
}

func addCounts(to, from map[string]int64) {
	for name, n := range from {
		to[name] += n
	}
}

// A notebook has this process's notes on one run.
type notebook struct {
	mutex sync.Mutex
	notes notes
	// path is empty unless they are written to a file, and due says that a write is on its way.
	path    string
	due     bool
	writing sync.Mutex
}

// notebooks holds the *notebook of each run.
var notebooks sync.Map

// A notesFile is what a worker writes.
type notesFile struct {
	Format int
	Notes  notes
}

const (
	notesFormat = 1
	// writeAfter gathers changes, since each write to a bucket has a price.
	writeAfter = 500 * time.Millisecond
)

func (p *Probe) note(change func(*stepNotes)) {
	if p.Run == "" {
		return
	}
	found, known := notebooks.Load(p.Run)
	if !known && p.Dir == "" { // The watcher is in another process, or has ended.
		return
	} else if !known {
		found, _ = notebooks.LoadOrStore(p.Run, &notebook{notes: notes{}, path: storage.Join(p.Dir, rand.Text()+".json")})
	}
	book := found.(*notebook)
	book.mutex.Lock()
	defer book.mutex.Unlock()
	change(book.notes.of(p.Step))
	if book.path != "" && !book.due {
		book.due = true
		time.AfterFunc(writeAfter, book.write)
	}
}

func (b *notebook) write() {
	b.writing.Lock()
	defer b.writing.Unlock()
	b.mutex.Lock()
	data, _ := json.Marshal(notesFile{notesFormat, b.notes}) // It has only plain values.
	b.due = false
	b.mutex.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_ = storage.WriteFile(ctx, b.path, storage.Scratch, data) // The job matters more, and the next write has all of this.
}
