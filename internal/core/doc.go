// Package core holds the parts that every job is made of. The file job, the incremental job, the live job and the
// library all use these, so a fault that is fixed here is fixed in each.
//
//	[Duplicates]  keeps the first event of each id; [IDs] adds a stream's expiry to it
//	[Windows]     judges events, keeps the windows of many keys, and gives their panes
//	[Partials]    combines judged events before a shuffle
//	[Replay]      folds late events into dead windows
//
// [IDs] and [Windows] are [Durable] operators: they take batches of [Events], whatever their payload, and a host on
// a stream stores and restores them.
//
// The rules themselves, and the numbering of panes, are in package windowing. Like it, core is pure: it may import
// that, eventtime and base, and nothing that does I/O or knows of Beam.
package core
