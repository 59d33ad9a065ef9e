package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// statusLimits has the limits on events, and those on time.
type statusLimits struct {
	limits
	maxAge, maxLag, maxSilence optionalDuration
	strict                     bool
}

type optionalDuration struct {
	settings.Duration
	given bool
}

func (d *optionalDuration) Set(text string) error {
	d.given = true
	return d.Duration.Set(text)
}

func (d optionalDuration) exceeded(by time.Duration) bool {
	return d.given && by > time.Duration(d.Duration)
}

func (l *statusLimits) addTimeFlags(flags *pflag.FlagSet) {
	flags.Var(&l.maxAge, "max-age", "exit with 3 if the job has not been seen at work for `D`")
	flags.Var(&l.maxLag, "max-lag", "exit with 3 if the watermark has stopped, or a table is behind, for `D`")
	flags.Var(&l.maxSilence, "max-silence", "exit with 3 if no event has come for `D`")
}

// or takes the limits that aren't set from others.
func (l statusLimits) or(others statusLimits) statusLimits {
	return statusLimits{
		limits{cmp.Or(l.late, others.late), cmp.Or(l.rejected, others.rejected)},
		cmp.Or(l.maxAge, others.maxAge), cmp.Or(l.maxLag, others.maxLag), cmp.Or(l.maxSilence, others.maxSilence), l.strict || others.strict,
	}
}

// alarms gives only the damage if there is any, so that the exit status is that of a failure.
func (l statusLimits) alarms(status judgement) (alarms []error) {
	for _, damage := range status.Damage {
		alarms = append(alarms, errors.New(damage))
	}
	if alarms != nil {
		return alarms
	}
	summary, dir, age := status.Summary, status.dir, status.age
	raise := func(over bool, format string, args ...any) {
		if over {
			alarms = append(alarms, overLimit{fmt.Errorf(format, args...)})
		}
	}
	var remedies string
	if status.Waiting > 0 {
		remedies += "; this adds them: " + replayCommandOf(dir, summary)
	}
	if status.Lost > 0 {
		remedies += fmt.Sprintf("; no replay can add %s, and this accepts the loss: %s",
			textfmt.Count(status.Lost, "expired event"), textfmt.Command("tidemark", "status", dir, "--accept-loss"))
	}
	lacking, wanted := status.Waiting+status.Lost, folder.Wanted(summary.Tally)
	seen, at, cause := "the last commit was", cmp.Or(status.AliveAt.String(), "an unknown time"), ""
	if status.Running {
		seen, cause = "the job was last seen at work", "; "+status.whyStopped()
	}
	raise(l.maxAge.exceeded(age), "%s at %s, which is over --max-age %v ago%s", seen, at, l.maxAge, cause)
	raise(status.Running && l.maxLag.exceeded(age), "the watermark has stopped: %s at %s, which is over --max-lag %v ago%s", seen, at, l.maxLag, cause)
	raise(status.Running && l.maxLag.exceeded(time.Duration(status.Stalled)), "the watermark has stood still while events came for %v, which is over --max-lag %v; %s",
		status.Stalled, l.maxLag, cmp.Or(status.Note, "none of them is newer than those before"))
	alarms = append(alarms, status.silenceAlarms(l.maxSilence)...)
	raise(l.late.exceeded(lacking, wanted), "the results lack %s (%s), which is over --max-late %s%s",
		textfmt.Count(lacking, "late event"), textfmt.Share(lacking, wanted), l.late.text, remedies)
	raise(l.rejected.exceeded(summary.Rejected, wanted), "the job has rejected %s (%s), which is over --max-rejected %s",
		textfmt.Count(summary.Rejected, "record"), textfmt.Share(summary.Rejected, wanted), l.rejected.text)
	for _, field := range status.MissingFields {
		raise(l.strict, "the latest records lack the field %q, and --strict was given", field)
	}
	for _, name := range slices.Sorted(maps.Keys(summary.Joins)) {
		fault := summary.Joins[name].Fault
		raise(fault != "", "%s\nthe job goes on with the last version that it could read", fault)
	}
	return append(alarms, l.checkJoins(summary, summary.Rejected)...)
}

func (j judgement) silence() time.Duration {
	return max(0, time.Since(time.UnixMilli(j.Summary.LastEvent().Millis)))
}

func (j judgement) silenceAlarms(limit optionalDuration) []error {
	if !limit.exceeded(j.silence()) {
		return nil
	}
	cause := "the runs have found nothing new"
	switch {
	case j.Summary.Kind == folder.KindLive && !j.Running:
		cause = "the job's input has ended"
	case j.Running && (j.Outage != "" || j.age > longestPause):
		cause = j.whyStopped()
	case !limit.exceeded(time.Since(time.UnixMilli(j.Summary.LastRecordAt.Millis))):
		cause = "records come, but each is filtered out or rejected"
	case j.Running:
		cause = "the job is at work and finds nothing to read, so look at the producers"
	}
	return []error{overLimit{fmt.Errorf("no event has come since %v, which is over --max-silence %v ago; %s", j.Summary.LastEvent(), limit, cause)}}
}

// longestPause is more than a live job at work leaves between two signs of life.
const longestPause = 20 * time.Second

func (j judgement) whyStopped() string {
	if j.Outage != "" {
		return "the job is connecting to " + j.Outage
	}
	return "the job is not running, or waits for its folder or for a topic that it writes to, as its log would say"
}
