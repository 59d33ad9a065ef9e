// Package transforms gives a Beam pipeline event-time windows that lose no late event.
//
// There are two levels, both for your own element type, and both for bounded input and for streams:
//
//   - [SplitLate] sets the late elements aside, and puts the rest in Beam's own windows for any combiner.
//   - [Aggregate] is the whole job, with what Beam lacks: local days, sessions that are retracted when a late event
//     joins them, and the state of dead windows, which [Replay] heals with the late elements.
//
// [RollUp] turns minutes into hours. [Store] and [ReplayStored] keep what a replay needs.
// [AggregatePerKey] takes KV input, and [Values] gives results as KV. [Measures] has ready-made aggregates, and
// [Combine] adapts any of Beam's CombineFns. [Read] reads files into your own struct.
//
// [Lookup] gives each element its row of a table, and [Join] its match in another input by key and time. With Rules.Version,
// a later version of an element replaces the earlier one.
//
// [Advise] measures how much lateness some elements need.
// [SplitLateSent], [CorrectClock] and [RedoSessions] are the steps of an incremental batch job.
//
// # The watermark
//
// A bounded PCollection has no order, so [Rules] names the order in which its elements arrived. The watermark is
// then the greatest event time so far minus the allowed lateness, and the results are the same on every runner.
//
// An element with an eventtime.Stamp from its source is judged by the watermark of its own partition, on a stream and
// in bounded input alike. If a connector's element has lost its stamp, or has been given another event time, the job fails.
// Any other element of a stream, and each under Rules.RunnerWatermark, meets the runner's watermark minus the allowed
// lateness, in steps of at most a second. That also closes a stream's windows. The watermark of the outputs is held
// back to match, so nothing that these transforms give is dropped downstream.
//
// # Registration
//
// Workers find types and functions by name. Call [Register], [RegisterCombine] for Aggregate, and [RegisterJoin] for
// Lookup and Join, in an init function. What is missing is reported when the pipeline is built.
//
// # Metrics
//
// In the namespace "tidemark", the counter read is the sum of the counters on_time, corrected, late, duplicate,
// rejected and unwindowed. The distribution lateness_ms has, for each element that came out of order, how far it
// was behind the greatest event time or the runner's watermark; late_by_ms has the LateByMillis of late elements.
// The counter unreadable has the records that [Read] or a connector rejected.
package transforms
