package windowing

import (
	"slices"
	"sort"

	"github.com/tidemark-stream/tidemark/eventtime"
)

// A timeline keeps its sessions in blocks, so that an insert moves only a few however many the key has. Sessions is
// the first block, and for nearly every key the only one. No block is empty, unless all are.
const longestBlock = 128

// A place is a session's block and its index there. That after the last session is in the last block.
type place struct{ block, index int }

func (tl *Timeline[A]) block(n int) *[]session[A] {
	if n == 0 {
		return &tl.Sessions
	}
	return &tl.LaterSessions[n-1]
}

// session gives nil for the place after the last.
func (tl *Timeline[A]) session(at place) *session[A] {
	if block := *tl.block(at.block); at.index < len(block) {
		return &block[at.index]
	}
	return nil
}

func (tl *Timeline[A]) after(at place) place {
	if at.index+1 == len(*tl.block(at.block)) && at.block < len(tl.LaterSessions) {
		return place{at.block + 1, 0}
	}
	return place{at.block, at.index + 1}
}

// before gives nil for the first place.
func (tl *Timeline[A]) before(at place) *session[A] {
	switch {
	case at.index > 0:
		return tl.session(place{at.block, at.index - 1})
	case at.block > 0:
		return tl.session(place{at.block - 1, len(*tl.block(at.block - 1)) - 1})
	}
	return nil
}

// firstEndingAfter finds the first session that ends after t.
func (tl *Timeline[A]) firstEndingAfter(t int64) (at place) {
	at.block = sort.Search(len(tl.LaterSessions), func(n int) bool {
		block := *tl.block(n)
		return block[len(block)-1].Window.End > t
	})
	block := *tl.block(at.block)
	at.index = sort.Search(len(block), func(i int) bool { return block[i].Window.End > t })
	return at
}

// insert gives the place where the session then is.
func (tl *Timeline[A]) insert(at place, s session[A]) place {
	block := tl.block(at.block)
	*block = slices.Insert(*block, at.index, s)
	if len(*block) <= longestBlock {
		return at
	}
	kept := len(*block) / 2
	if at.index == len(*block)-1 { // Sessions that come in order leave full blocks.
		kept = at.index
	}
	moved := slices.Clone((*block)[kept:])
	*block = slices.Delete(*block, kept, len(*block))
	tl.LaterSessions = slices.Insert(tl.LaterSessions, at.block, moved)
	if at.index >= kept {
		return place{at.block + 1, at.index - kept}
	}
	return at
}

// remove takes so many sessions out of one block.
func (tl *Timeline[A]) remove(at place, count int) {
	block := tl.block(at.block)
	*block = slices.Delete(*block, at.index, at.index+count)
	switch {
	case len(*block) > 0 || len(tl.LaterSessions) == 0:
	case at.block == 0:
		tl.Sessions, tl.LaterSessions[0] = tl.LaterSessions[0], nil
		tl.LaterSessions = tl.LaterSessions[1:]
	default:
		tl.LaterSessions = slices.Delete(tl.LaterSessions, at.block-1, at.block)
	}
}

// EachSession yields the bounds and accumulator of each session that is open or closed, in order.
func (tl *Timeline[A]) EachSession(yield func(eventtime.Window, A) bool) {
	for at := (place{}); tl.session(at) != nil; at = tl.after(at) {
		if s := tl.session(at); !yield(s.Window, s.Value) {
			return
		}
	}
}
