package settings

import (
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func mentions(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("no %q in: %v", phrase, err)
		}
	}
}

func TestAScheduleReportsEveryFaultAtOnce(t *testing.T) {
	mentions(t, Incremental{DaysLateAllowed: -1, LookbackWindowHours: math.NaN(), MaxSessionDays: -1}.Validate(),
		"--days-late-allowed", "--lookback-window-hours", "--max-session-days", "--backfill-limit-days")
	if err := DefaultIncremental().Validate(); err != nil {
		t.Errorf("the defaults are refused: %v", err)
	}
}

func TestConditions(t *testing.T) {
	got, err := Reading{Where: []string{"a=b=c", "a!=", "a = b", "a= b"}}.Conditions()
	if diff := cmp.Diff([]Condition{{"a", "b=c", true, false}, {"a", "", false, false}, {"a", "b", true, false}, {"a", " b", true, false}}, got); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
	for _, text := range []string{"a", "=b", "a==b"} {
		_, err := Reading{Where: []string{text}}.Conditions()
		mentions(t, err, text)
	}
}

func TestAnInstantIsReadAsPeopleTypeIt(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "2024-05-06": "2024-05-06T00:00:00.000Z", "2024-05-06 10:01": "2024-05-06T10:01:00.000Z",
		"2024-05-06t10:01+02:00": "2024-05-06T08:01:00.000Z", "1969-12-31T23:59:59.9999Z": "1969-12-31T23:59:59.999Z",
	} {
		got := At(1)
		if err := got.Set(text); err != nil || got.String() != want {
			t.Errorf("%q gives %q and %v, want %q", text, got, err, want)
		}
	}
	mentions(t, new(Instant).Set("06/05/2024"), "is not a time")
}

func TestSettingsSurviveTheSummary(t *testing.T) {
	want := Job{Reading: Reading{Time: "ts"}.WithDefaults(time.UnixMilli(-1)), Timing: Timing{Offset: Duration(-90 * time.Minute), AllowedLateness: Duration(1500 * time.Millisecond)}}
	var got Job
	data, err := json.Marshal(want)
	if err := errors.Join(err, json.Unmarshal(data, &got)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", data, diff)
	}
}

func TestUsageKeepsTheCause(t *testing.T) {
	if err := Usage(fs.ErrExist); !errors.Is(err, fs.ErrExist) || !errors.As(err, new(UsageError)) || Usage(nil) != nil {
		t.Errorf("got %#v, and %v for no error", err, Usage(nil))
	}
}
