// Package stream is what the live job knows of the outside world: a [Source] gives messages and a watermark, and a
// [Sink] takes what has been committed. Each kind is a package below this one, which calls [Register].
//
// These packages may import any layer but job, keep and present.
package stream

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

// A Source is a job's inputs, all of one scheme.
type Source interface {
	// Open starts to read, from a stored [Reader.Position] unless that is nil. The context outlasts the reader.
	Open(ctx context.Context, position []byte) (Reader, error)
	// Beside gives the address of the sink that a bare name stands for, such as a topic in the same project.
	Beside(name string) string
}

// A Reader is an open source, for one goroutine. The job reads for a while, stores what it got together with the
// reader's position, and then acknowledges it.
type Reader interface {
	// Read waits about 100 ms at most, and handles what has come. It returns only errors that no retry will mend.
	Read(ctx context.Context, handle Handler) error
	Status() Status
	Position() []byte
	Acknowledge()
	Close()
}

// A Status is how far a reader has come.
type Status struct {
	// Latest is the event time that the watermark trails, and Frontier the time by which ids are forgotten.
	Latest, Frontier int64
	// Ended says that there is nothing more to read, so that every window may close.
	Ended bool
	// Backlog is how much is there to read, in records or in bytes of a file. It is negative if that isn't known.
	Backlog int64
	// Warnings stay in the folder's summary.
	Warnings []string
	Condition
}

// A Condition says what is keeping the watermark where it is, or moving it. A live folder stores it.
type Condition = folder.Condition

// The holds.
const (
	Connecting   = folder.Connecting
	Redeliveries = "redeliveries"
	Backlog      = "backlog"
	LookBack     = "look_back"
	Paused       = "paused"
)

// A Sink takes committed files. After a crash it may be given some again.
type Sink interface {
	// Check fails if the sink is known to be unusable.
	Check(ctx context.Context) error
	// Write returns once the sink has the lines of the files, which are in order. A sink with transactions can
	// store summary.Generation with them, as its position.
	Write(ctx context.Context, dir string, summary *folder.Summary, files []folder.File) error
	Close()
}

// A Driver makes the sources and sinks of a scheme. Its functions check their arguments, and contact nothing.
type Driver struct {
	Source func(inputs []string, options Options) (Source, error)
	Sink   func(address string, options Options) (Sink, error)
}

var drivers = map[string]Driver{}

// Register makes a scheme known. Call it in init.
func Register(scheme string, driver Driver) { drivers[scheme] = driver }

// SchemeOf gives the scheme of an address. Stored folders name Pub/Sub's topics without one.
func SchemeOf(address string) string {
	if scheme, _, found := strings.Cut(address, "://"); found {
		return scheme
	}
	return "pubsub"
}

// DriverOf gives the driver of an address.
func DriverOf(address string) Driver { return drivers[SchemeOf(address)] }

// NewSink gives the sink at an address.
func NewSink(address string, options Options) (Sink, error) {
	if driver := DriverOf(address); driver.Sink != nil {
		return driver.Sink(address, options)
	}
	return nil, fmt.Errorf("%q is nothing that Tidemark can publish to", address)
}
