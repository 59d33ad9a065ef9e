package heal

import (
	"context"
	"maps"
	"math"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// KeepIn must come before the first step.
func (h *Healer) KeepIn(place Place) { h.Store.place = place }

// Settle moves states out of memory, if there are enough, and lets go of those that have expired. It must come between
// steps, and be followed by a snapshot. The files that it names may be removed once no earlier snapshot can be restored.
func (h *Healer) Settle(ctx context.Context, watermark int64) (obsolete []string, _ error) {
	if !h.Store.isFull() || watermark == eventtime.EndOfTime {
		return nil, nil
	}
	kept := h.healFor
	if h.sessions() {
		kept = max(kept, h.rules.Horizon.Milliseconds()) + h.rules.Windows.Size().Milliseconds()
	}
	h.Expired = max(h.Expired, watermark-h.rules.Corrections.Milliseconds()-kept)
	needed := h.neededSessions()
	if h.Store.place == (Place{}) {
		h.Store.expireRecent(func(key string, s State) bool {
			from, isNeeded := needed[strings.TrimPrefix(key, "w")]
			return s.Window.End > h.Expired || isNeeded && s.Window.End > from
		})
		return nil, nil
	}
	for key, from := range needed {
		for _, state := range h.find(ctx, windowsOf(key), from+1, h.Expired, math.MaxInt) {
			h.Store.put(windowsOf(key), state)
		}
	}
	if h.failed(h.Store.settle(ctx, h.Expired)); h.err != nil {
		return nil, h.err
	}
	return h.Store.unlisted(ctx)
}

// neededSessions gives, by key, the time after which its sessions are needed though they have expired. A session that is alive for
// long enough may overlap those, or may keep a late element waiting that does.
func (h *Healer) neededSessions() map[string]int64 {
	needed := map[string]int64{}
	if !h.sessions() {
		return needed
	}
	need := func(key string, from int64) {
		if earlier, found := needed[key]; from < h.Expired && (!found || from < earlier) {
			needed[key] = from
		}
	}
	for key, until := range h.HealedUntil {
		from := h.alive.Closing(key) - h.rules.Horizon.Milliseconds()
		if first, found := h.alive.FirstSession(key); found {
			from = min(from, first.Start)
		}
		if from >= until {
			delete(h.HealedUntil, key)
		} else {
			need(key, from)
		}
	}
	for key, waiting := range h.Waiting {
		for session := range waiting {
			need(key, session.Start)
		}
	}
	return needed
}

// Snapshot encodes it, between two steps.
func (h *Healer) Snapshot() []byte { return wire.Encode(&h.kept) }

// Restore fills a new Healer from a snapshot.
func (h *Healer) Restore(snapshot []byte) error {
	stored, err := wire.Decode[kept](snapshot)
	maps.Copy(h.Waiting, stored.Waiting)
	maps.Copy(h.HealedUntil, stored.HealedUntil)
	stored.Store.place = h.Store.place
	h.Store, h.Expired, h.IDsFrom = stored.Store, stored.Expired, stored.IDsFrom
	return err
}

// Close closes its files.
func (h *Healer) Close() {
	for _, f := range h.Store.Files {
		f.close()
	}
}
