// Package store keeps the events of a job with a join or with versions, as they stood before their joins, and the records
// of the joins' other inputs. A window is computed again from those, and the input is never read twice.
//
// Live and incremental jobs store the same [Entry] in the same [Segment], which finds entries by time and by key. A [Change]
// names what has changed, and [Wanted] finds the events that it touches.
package store
