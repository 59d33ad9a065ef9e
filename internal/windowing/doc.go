// Package windowing holds the rules of time: where the watermark stands, and what becomes of an event that arrives behind it.
// It has no Beam, no I/O and no clock, so every job and every runner reaches the same verdicts through it.
//
// [Rules] is the policy. A [Judge] applies it to one event and gives a [Verdict]. A [Machine] goes further: it takes the events
// and watermarks of one key, keeps what it must in that key's [Timeline], and gives [Pane]s. Sessions need the Machine, because
// a session's end depends on the events before it. A dead window hands out its mergeable [State], so that [Machine.Replay] can
// fold the late events in afterwards.
package windowing
