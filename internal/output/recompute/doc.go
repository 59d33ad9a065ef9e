// Package recompute gives a live folder's windows the rows that its stored events call for.
//
// A job with a join or with versions can't correct a window by adding to it, since an event may leave a row. So whatever
// may change a row marks its window as stale, and the window is computed again from package store, and compared with
// results/. The job's commit does that for the windows that are alive ([Alive]), and a [Replay] for the dead ones. Only a replay
// looks for the events that a change touches.
package recompute
