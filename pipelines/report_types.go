package pipelines

import (
	"github.com/tidemark-stream/tidemark/internal/advice"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/job/incremental"
	"github.com/tidemark-stream/tidemark/internal/job/window"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/reconcile"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// The parts of a summary.
type (
	// Summary is an output folder's summary.json, whose fields docs/formats.md describes. It embeds a [Tally], and
	// either [Verdicts] or, in an incremental folder, [Batches]. The other of those two is nil.
	Summary = folder.Summary
	// FolderKind is the job that made a folder: "window", "live" or "incremental".
	FolderKind = folder.Kind
	// Tally counts the records that were Read, and those that were Filtered, Rejected or a Duplicate.
	Tally = folder.Tally
	// Verdicts counts the events that were OnTime, Corrected, Late or Unwindowed.
	Verdicts = folder.Verdicts
	// Batches has the Cursor of incremental runs, and counts their outcomes, such as Counted, LateSent and LateLoaded.
	Batches = folder.Batches
	// Outcome is the Name of an outcome, such as "on_time", and the Count of records that had it.
	Outcome = folder.Outcome
	// Jump says that the event at Source moved the greatest event time by Millis, up to To.
	Jump = folder.Jump
	// Delays says that a folder keeps a record of delays, AsOf its last arrival, from which its windows can be estimated.
	Delays = folder.Delays
	// Arrivals has the Last arrival of a live or incremental folder's events.
	Arrivals = folder.Arrivals
	// Opening says which of a live folder's windows may lack events from before its job started.
	Opening = folder.Opening
	// Source is where a record came from: a File and Line, or a MessageID.
	Source = folder.Source
	// File is a committed file, with its Path inside the output folder and its size in Bytes and Records.
	File = folder.File
	// Area is a subfolder of the output: "results", "late", "rejected" or "state".
	Area = folder.Area
	// JoinReading has the Format, TimeUnit and Fields with which a join's other input is read, where they aren't the job's.
	JoinReading = settings.JoinReading
	// AggregateHistory is a folder's record of the aggregates that were added and taken out.
	AggregateHistory = aggregate.History
	// A TimeRange is the windows that lie wholly between From, which may be unset, and Before.
	TimeRange = folder.Range
	// Checksum is the CRC-32C of a stored file, in hex.
	Checksum = folder.Checksum
	// Rejections maps each [Reason] to the number of records rejected for it.
	Rejections = folder.Rejections
	// Reason is why a record was rejected: "malformed", "no_time", "bad_time", "future", "bad_value" or "too_large".
	Reason = record.Reason
	// Rejection is a Reason, and a Detail that says what was found.
	Rejection = record.Rejection
	// Condition is a parsed entry of Settings.Where: a Field, a Value, and whether they must be Equal.
	Condition = settings.Condition
	// A JoinSummary has the outcomes of a join's other input, and how many events it Matched.
	JoinSummary = folder.JoinSummary
	// A Moment is a Commit of a folder, and the time At which it was made.
	Moment = folder.Moment
)

// The parts of the reports of Window, Replay and Incremental.
type (
	// RejectedExample is the [Rejection] and Source of one rejected record.
	RejectedExample = folder.Example
	// Preview is one result. Its Line is the JSON that results/ holds, and its Start and encoded Key give its order.
	Preview = window.Preview
	// Changes has the Count of changed windows, and lists the First thousand by start and key.
	Changes = reconcile.Changes
	// Change is a changed Window and its encoded Key, with the text of each aggregate Before and After.
	Change = reconcile.Change
	// Range is the times on the cursor field that an incremental run processed. It includes both From and To.
	Range = incremental.Range
)

// The parts of an AdviseReport. The section JSON of docs/choosing-lateness.md describes the fields of the advice.
type (
	// Advice has the allowed lateness to use, as RecommendedMillis, and the measurements behind it.
	Advice = advice.Advice
	// Target is the share of events to keep, as a fraction.
	Target = advice.Target
	// Evidence says how far to trust the advice: "steady", "unsteady", "too_few" or "none".
	Evidence = advice.Evidence
	// Loss is how many events were Late, and the Completeness, which is the share that were not.
	Loss = advice.Loss
	// Point is the [Loss] at one AllowedLatenessMillis.
	Point = advice.Point
	// Backtest says how the advice from earlier events did on later ones: in all, in each of its Periods, and at Worst.
	Backtest = advice.Backtest
	// Trial is one period of a [Backtest], with the [Point] that the earlier periods led to.
	Trial = advice.Trial
	// Quick is a second option: a shorter AllowedLatenessMillis, with CorrectionsMillis for the remaining events.
	Quick = advice.Quick
	// Group is the measurement of the events that share one value of AdviseJob.By.
	Group = advice.Group
	// Delay sums up how long events took to be sent, or to be loaded.
	Delay = advice.Delay
	// LateSent is the [Delay] of sending, and the DaysLateAllowed that it calls for.
	LateSent = advice.LateSent
	// LateLoaded is the [Delay] of loading, and the LookbackWindowHours that it calls for.
	LateLoaded = advice.LateLoaded
)
