package kafka

import (
	"path"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/base/outage"
	"github.com/tidemark-stream/tidemark/internal/beamx/unbounded"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	"github.com/tidemark-stream/tidemark/internal/runner/watch"
	"github.com/tidemark-stream/tidemark/internal/stream"
)

// WithProbe names a second reading by its time, as in "topic orders by main.shipped".
func (f feed) WithProbe(probe watch.Probe) (unbounded.Feed, string) {
	f.Probe = probe
	var topics []string
	for _, address := range f.Topics {
		topics = append(topics, path.Base(address))
	}
	name := "topic " + strings.Join(topics, ",")
	if f.Restamping != nil {
		name += " by " + f.secondTime()
	}
	return f, name
}

// tell gives the probe the reading of the last batch that has been emitted.
func (r *reader) tell() {
	reading := r.reading
	reading.Part, reading.Parts, reading.Watermark = int(r.part), r.parts, stream.KnownTime(r.watermark())
	if r.wait != adapt.ForEventTime { // A topic that has been read to its end then holds nothing back.
		reading.Slowest, reading.WaitsForEver = "", false
	}
	if cause := outage.Current(); cause != nil && r.fetching() { // A batch has no reading until its fetches have been retried.
		reading.Outage = cause.Error()
	}
	r.probe.Tell(reading)
}

func (r *reader) fetching() bool { return len(r.at.Ranges) > 0 }
