// Package eventtime has the windows and times with which you configure Tidemark's transforms and read their results.
//
//   - [Tumbling], [Sliding], [Days], [Sessions] and [ParseWindows] give the [Windows] to aggregate in.
//   - [Window] is the start and end of one result, and [Timing] says why that result was given.
//   - [Unlimited] is the allowed lateness under which nothing is late, and [LateByEvent] is the stricter [LateRule].
//   - A [Stamp] in your struct lets a source say where an element was read.
//
// # Time
//
// A time is an int64: whole milliseconds since the epoch, in UTC.
//
// Events arrive in some order. Call M the greatest event time among those that
// have arrived. The watermark is M minus the allowed lateness, and an event is
// judged by the watermark as it stood just before that event arrived.
//
// # The life of a window
//
// Take one-minute windows, 30 s of allowed lateness and 5 minutes of
// corrections. The window [10:00, 10:01) is
//
//	open    until M reaches 10:01:30: its events count in its on-time result;
//	closed  until M reaches 10:06:30: its events count, and correct that result;
//	dead    from then on: its events are late, and go to the side output.
package eventtime
