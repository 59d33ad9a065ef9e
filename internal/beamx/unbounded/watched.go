package unbounded

import (
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/watch"
)

// A WatchedFeed tells a probe how far its readers have come.
type WatchedFeed interface {
	// WithProbe gives a copy that has the probe, and the source's name for those who watch.
	WithProbe(watch.Probe) (feed Feed, name string)
}

func (f *pollFn) Watch(probe watch.Probe) watch.Role { return watchFeed(f.Feed, probe) }

func (f *toEndFn) Watch(probe watch.Probe) watch.Role { return watchFeed(f.Feed, probe) }

func watchFeed(config *coders.Config, probe watch.Probe) watch.Role {
	built, _ := coders.Build[Feed](*config) // The worker reports one that can't be built.
	watched, listens := built.(WatchedFeed)
	if !listens {
		return watch.Role{}
	}
	feed, name := watched.WithProbe(probe)
	*config, _ = coders.Configure(feed) // Its type has been configured before.
	return watch.Role{Kind: watch.Source, Name: name}
}
