package plan

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// faultySettings names the setting of each fault, in order of name.
func faultySettings(t *testing.T, err error) (names []string) {
	t.Helper()
	if joined, several := err.(interface{ Unwrap() []error }); several {
		for _, part := range joined.Unwrap() {
			names = append(names, faultySettings(t, part)...)
		}
		slices.Sort(names)
	} else if f, named := errors.AsType[fault.Fault](err); named {
		names = []string{f.Setting}
	} else if err != nil {
		t.Errorf("this fault names no setting: %v", err)
	}
	return names
}

func TestEveryFaultIsReportedAtOnceWithItsSetting(t *testing.T) {
	_, err := Compile(settings.Job{
		Reading: settings.Reading{
			Format: "xml", Sent: "s", TimeUnit: "days", TimeZone: "Mars/Olympus", TimeFormat: "dd/mm", MaxFuture: -1, Where: []string{"a"},
			Keys: []string{"k", "k"}, Aggregates: []string{"mode:x"}, Fields: []string{"f"}, Filters: []string{"a ="}, Joins: []string{"j"},
			Columns: []string{"c=nothing"}, Version: "v",
		},
		Timing: settings.Timing{Window: "session:1m", AllowedLateness: -1, Corrections: -1, Fill: settings.Duration(time.Hour), LateRule: "never"},
	}, Mode{})
	want := strings.Fields(`agg allowed-lateness column corrections field fill filter format join key late-rule max-future sent time
		time-format time-unit time-zone version where`)
	if diff := cmp.Diff(want, faultySettings(t, err)); diff != "" {
		t.Fatalf("%v (-want +got):\n%s", err, diff)
	}
	for _, phrase := range []string{"--format", "--time is required", "--sent", "--time-unit", "Mars/Olympus", "--time-format", "--max-future", "--where", `--key "k"`, "mode"} {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("no %q in: %v", phrase, err)
		}
	}
}

func TestWhatEachModeSupports(t *testing.T) {
	type job = settings.Job
	var (
		incremental = Mode{Kind: Incremental}
		topics      = Mode{Kind: Live, Source: Topics}
		followed    = Mode{Kind: Live, Source: FollowedFiles}
		idle        = map[string]bool{"idle-after": true}
	)
	join := func(j *job) { j.Joins = []string{"shop=shops.csv on shop_id"} }
	versionedSessions := func(j *job) { j.Window, j.ID, j.Version = "session:5m", "id", "updated" }
	sessionsPer := func(field string) func(*job) {
		return func(j *job) { j.Window, j.Keys, j.WatermarkPer = "session:5m", []string{"user", "file"}, field }
	}
	for name, c := range map[string]struct {
		mode    Mode
		edit    func(*job)
		refused string
	}{
		"an unknown window":                {Mode{}, func(j *job) { j.Window = "hopping" }, "window"},
		"no window":                        {Mode{}, func(j *job) { j.Window = "" }, "window"},
		"no window for advice":             {Mode{Kind: Advise}, func(j *job) { j.Window = "" }, ""},
		"sessions with one watermark":      {Mode{}, sessionsPer(""), ""},
		"sessions with their key's":        {Mode{}, sessionsPer("user"), ""},
		"sessions with another field's":    {Mode{}, sessionsPer("region"), "watermark-per"},
		"sessions with each file's":        {Mode{}, sessionsPer(settings.PerFile), "watermark-per"},
		"a join on files":                  {incremental, join, ""},
		"a join on a stream":               {topics, join, ""},
		"a join on Dataflow":               {Mode{Kind: Live, Source: Topics, Cluster: "dataflow"}, join, "join"},
		"a topic joined to files":          {incremental, func(j *job) { j.Joins = []string{"shop=kafka://127.0.0.1:9092/shops on shop_id"} }, "join"},
		"a joined session":                 {Mode{Kind: Incremental, Early: []string{"shop.visit"}}, join, "join"},
		"versions of sessions on files":    {incremental, versionedSessions, ""},
		"versions of sessions on a stream": {topics, versionedSessions, "version"},
		"two settings with one reason":     {incremental, func(j *job) { j.Corrections, j.LateRule = settings.Duration(time.Hour), "event" }, "corrections"},
		"a message's own arrival":          {topics, func(j *job) { j.Sent = "sent" }, ""},
		"a line with no arrival":           {followed, func(j *job) { j.Sent = "sent" }, "sent"},
		"CSV in a followed file":           {followed, func(j *job) { j.Format = "csv" }, ""},
		"CSV in a message":                 {topics, func(j *job) { j.Format = "csv" }, "format"},
		"unlimited lateness to an end":     {topics, func(j *job) { j.AllowedLateness = settings.Duration(eventtime.Unlimited) }, ""},
		"unlimited lateness for ever":      {Mode{Kind: Live, Endless: true}, func(j *job) { j.AllowedLateness = settings.Duration(eventtime.Unlimited) }, "allowed-lateness"},
		"an idle topic on Dataflow":        {Mode{Kind: Live, Source: Topics, Cluster: "dataflow", Given: idle}, func(*job) {}, ""},
		"idle subscriptions on Dataflow":   {Mode{Kind: Live, Source: Subscriptions, Cluster: "dataflow", Given: idle}, func(*job) {}, "idle-after"},
		"an estimate of a maximum":         {Mode{Kind: Estimate}, func(j *job) { j.Arrival, j.Aggregates = "at", []string{"max:x"} }, "agg"},
	} {
		given := job{Reading: settings.Reading{Time: "ts"}, Timing: settings.Timing{Window: "tumbling:1m"}}
		c.edit(&given)
		_, err := Compile(given, c.mode)
		if got := strings.Join(faultySettings(t, err), " "); got != c.refused {
			t.Errorf("%s: refused %q, want %q: %v", name, got, c.refused, err)
		}
	}
}

func TestAPlanTravelsAsItsSettings(t *testing.T) {
	type task struct{ Plan *Plan }
	sent, err := Compile(settings.Job{
		Reading: settings.Reading{Time: "ts", Aggregates: []string{"count", "sum:x"}, Columns: []string{"mean=sum_x / count"}},
		Timing:  settings.Timing{Window: "session:5m"},
	}, Mode{})
	if err != nil {
		t.Fatal(err)
	}
	got, err := wire.Decode[task](wire.Encode(task{sent}))
	if err != nil || !got.Plan.Sessions() || len(got.Plan.Set.Columns) != 2 || len(got.Plan.Columns) != 1 {
		t.Errorf("got %+v and %v", got.Plan, err)
	}
}
