package plan

import (
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A refusal is a use of a setting that some modes don't support.
type refusal struct {
	in      func(Mode) bool
	setting string
	// when narrows it to some uses. With nil, any use is refused.
	when func(*Plan) bool
	// reason may have {runner} and {value}, which stand for the runner's name and the setting's text.
	reason string
}

const (
	noJournal      = "on Dataflow a live job has no journal, which --join and --version need to store its events in order; run it locally or on Flink"
	noWatermark    = "an incremental run has no watermark, so it takes no allowed lateness, corrections or late rule"
	noFillOrColumn = "for sessions with an id there is no --fill, and --column needs an --agg"
	notOurs        = "on Dataflow the watermark is the service's own, so --idle-after and --settle don't apply"
)

var neverDies = windowing.Rules{AllowedLateness: eventtime.Unlimited}.CheckStream().Error()

// unsupported is all that can't be done with settings that are each valid.
var unsupported = []refusal{
	{Mode.always, "watermark-per", (*Plan).splitsSessions,
		`with sessions, --watermark-per must name a --key field, so that each session has one watermark; "{value}" names none`},
	{Mode.mayLackWindow, "fill", (*Plan).NamedSessions, noFillOrColumn},
	{Mode.mayLackWindow, "column", (*Plan).lacksAggregates, noFillOrColumn},

	{Mode.incremental, "key", (*Plan).NamedSessions, "--key is for a report, so it needs --window; sessions are named by --session"},
	{Mode.incremental, "watermark-per", nil, noWatermark},
	{Mode.incremental, "allowed-lateness", nil, noWatermark},
	{Mode.incremental, "corrections", nil, noWatermark},
	{Mode.incremental, "late-rule", nil, noWatermark},

	{Mode.estimate, "window", (*Plan).Sessions, "sessions have no fixed bounds, so they can't be estimated; use tumbling, sliding or calendar windows"},

	{Mode.live, "version", (*Plan).Sessions, "on a stream, --version takes no sessions, since a new version could split one that is open; incremental takes both"},
	{Mode.liveOnDataflow, "join", nil, noJournal},
	{Mode.liveOnDataflow, "version", nil, noJournal},
	{Mode.live, "records", nil, "a live run takes no --records: each message or line must be one event"},
	{Mode.live, "now", nil, "a live run takes no --now: the future guard goes by each message's arrival, or the clock"},
	{Mode.live, "watermark-per", (*Plan).groupsByNoKey,
		"on a stream, --watermark-per must name a --key field; each partition or followed file has a watermark of its own already"},
	{Mode.endless, "allowed-lateness", (*Plan).waitsForEver, neverDies},
	{Mode.endless, "corrections", (*Plan).correctsForEver, neverDies},
	{Mode.messages, "pattern", nil, "a message must be a JSON object, so --pattern needs files"},
	{Mode.messages, "format", (*Plan).isNotJSON, "a message must be a JSON object, so a live run takes no --format {value}"},
	{Mode.followed, "sent", (*Plan).lacksArrival, "--sent corrects a device's clock by the arrival time, so on a followed file it needs --arrival"},

	{Mode.liveOnDataflow, "watermark-per", nil, "on Dataflow the watermark is the service's own, so there is no --watermark-per"},
	{Mode.serviceWatermark, "idle-after", nil, notOurs},
	{Mode.serviceWatermark, "settle", nil, notOurs},
	{Mode.cluster, "memory", nil, "--memory is for a job in this process; on --runner {runner}, size the workers"},
	{Mode.cluster, "follow", nil, "--follow reads this machine's files, so it takes no --runner {runner}"},
	{Mode.cluster, "print", nil, "the workers of --runner {runner} can't print here; use --results-topic, or 'tidemark show'"},
	{Mode.detached, "replay-every", nil, "this command does the replays, so --replay-every can't be given with --async"},
	{Mode.detached, "metrics", nil, "--metrics is served by this command, so it can't be given with --async"},
}

// checkSupport gives each reason once, though several settings may have it.
func (p *Plan) checkSupport(mode Mode) error {
	var (
		faults  fault.List
		reasons []string
	)
	values := valuesOf(p.Settings)
	for _, r := range unsupported {
		used := values[r.setting] != "" || mode.Given[r.setting]
		if !used || !r.in(mode) || r.when != nil && !r.when(p) || slices.Contains(reasons, r.reason) {
			continue
		}
		reasons = append(reasons, r.reason)
		faults.Add(fault.Errorf(r.setting, "%s", strings.NewReplacer("{runner}", mode.Cluster, "{value}", values[r.setting]).Replace(r.reason)))
	}
	for _, column := range p.Set.Columns {
		faults.AddIf(mode.estimate() && !column.Additive(), "agg", "%s can't be estimated; --agg takes count and sum:FIELD here", column.Name)
	}
	return faults.Err()
}

// valuesOf gives the text of the settings that the table names. That of one which isn't set is empty.
func valuesOf(s settings.Job) map[string]string {
	list := func(items []string) string { return strings.Join(items, ", ") }
	duration := func(d settings.Duration) string {
		if d == 0 {
			return ""
		}
		return d.String()
	}
	return map[string]string{
		"format": s.Format, "records": s.Records, "pattern": s.Pattern, "sent": s.Sent, "now": s.Now.String(),
		"key": list(s.Keys), "join": list(s.Joins), "version": s.Version, "column": list(s.Columns),
		"window": s.Window, "watermark-per": s.WatermarkPer, "late-rule": s.LateRule,
		"allowed-lateness": duration(s.AllowedLateness), "corrections": duration(s.Corrections), "fill": duration(s.Fill),
	}
}

func (p *Plan) lacksArrival() bool    { return p.Settings.Arrival == "" }
func (p *Plan) lacksAggregates() bool { return p.NamedSessions() && len(p.Settings.Aggregates) == 0 }
func (p *Plan) isNotJSON() bool       { return p.Settings.Format != "json" && p.Settings.Format != "jsonl" }
func (p *Plan) groupsByNoKey() bool   { return p.GroupKey() < 0 }
func (p *Plan) waitsForEver() bool {
	return p.Settings.AllowedLateness == settings.Duration(eventtime.Unlimited)
}
func (p *Plan) correctsForEver() bool {
	return p.Settings.Corrections == settings.Duration(eventtime.Unlimited)
}

// splitsSessions reports whether the events of one session could meet several watermarks.
func (p *Plan) splitsSessions() bool {
	return p.Sessions() && (p.groupsByNoKey() || p.Settings.WatermarkPer == settings.PerFile)
}
