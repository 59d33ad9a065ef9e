package record

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

func timeReader(t *testing.T, reading settings.Reading) func(text string) string {
	t.Helper()
	reading.Time = "t"
	p, err := NewProjection(Spec{Reading: reading})
	if err != nil {
		t.Fatal(err)
	}
	return func(text string) string {
		var batch source.Batch
		batch.Reset(source.JSON.Fields(p.Fields))
		batch.Add(new(source.Record), []jsonfields.Value{{Text: []byte(text), Kind: jsonfields.String}}, nil)
		p.Stamp(&batch)
		p.Project()
		if len(p.Rejected) > 0 {
			return p.Rejected[0].Error()
		}
		return timetext.FormatTime(p.Events.Time[0])
	}
}

func TestSpellingsOfOneTime(t *testing.T) {
	read := timeReader(t, settings.Reading{})
	for want, spellings := range map[string][]string{
		"2021-03-01T20:39:52.944Z": {
			"2021-03-01T20:39:52.944Z", "2021-03-01 20:39:52.944999999", "2021-03-01t20:39:52,944z", " 2021-03-01T21:39:52.944+01:00 ", "2021-03-01 15:09:52.944-0530",
			"2021-03-01 20:39:52.944+00", "2021-03-01 20:39:52.944 UTC", "2021-03-01 20:39:52.944 +00:00", "2021-03-01T21:39:52.944+01:00[Europe/Paris]",
			"2021-03-01 20:39:52.944 +0000 UTC", "1614631192.9449", "1614631192,944", "1614631192944", "1614631192944999", "1614631192944999999", "1.614631192944e9", "1,614,631,192,944",
		},
		"2021-03-01T20:39:00.000Z": {
			"2021-03-01T20:39Z", "2021-03-01 20:39", "2021/3/1 20:39", "2021.03.01 20:39:00", "1 Mar 2021 20:39", "01-MAR-2021 20:39:00", "March 1, 2021 at 8:39 pm",
			"Mon, 01 Mar 2021 20:39:00 GMT", "01/Mar/2021:21:39:00 +0100", "Mon Mar 01 2021 21:39:00 GMT+0100 (Central European Standard Time)", "20210301T203900Z",
			"Mon Mar  1 20:39:00 UTC 2021", "2021-03-01 8:39:00 PM", "Mar 1, 2021, 8:39\u202fPM",
		},
		"2021-03-01T00:00:00.000Z": {"2021-03-01", "1 March 2021", "2021-02-28T23:59:60Z"},
		"1960-01-01T00:00:00.000Z": {"-315619200", "-315619199.9995"},
	} {
		for _, text := range spellings {
			if got := read(text); got != want {
				t.Errorf("%q is %s, want %s", text, got, want)
			}
		}
	}
}

func TestWhatIsNoTime(t *testing.T) {
	read := timeReader(t, settings.Reading{})
	for text, want := range map[string]string{
		"": "no_time", "13/01/2021": "which is the day", "1.3.2021 20:39": "which is the day", "2021-02-30T00:00:00Z": "known spelling", "2021-03-01 24:00:00": "known spelling",
		"2021-03-01 20:39:52 CST": "known spelling", "2021-03-01T20:39:52+25:00": "known spelling", "20210301": "--time-unit", "20210301203952": "--time-unit", "0": "--time-unit",
		"1.61463E+12": "lost its last digits", "0000-00-00 00:00:00": "no_time", "NULL": "stands for no time", "20:39": "known spelling",
	} {
		if got := read(text); !strings.Contains(got, want) {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestZonesAndPatterns(t *testing.T) {
	for _, c := range []struct{ pattern, text, want string }{
		{"", "2024-07-01 12:00:00", "2024-07-01T10:00:00.000Z"},
		{"", "2024-07-01 12:00:00Z", "2024-07-01T12:00:00.000Z"},
		{"", "2024-10-27 02:30:00", "2024-10-27T00:30:00.000Z"}, // twice on the clock
		{"", "2024-10-27 03:00:00", "2024-10-27T02:00:00.000Z"},
		{"", "2024-03-31 03:00", "2024-03-31T01:00:00.000Z"},
		{"%d/%m/%Y %H:%M:%S.%f", "01/03/2024 12:00:00.25", "2024-03-01T11:00:00.250Z"},
		{"%m/%d/%y %I:%M %p %z", "1/3/24 1:00 PM -0100", "2024-01-03T14:00:00.000Z"},
		{"%Y%m%d", "20240301", "2024-02-29T23:00:00.000Z"},
		{"%s", "1700000000", "2023-11-14T22:13:20.000Z"},
		{"%d/%m/%Y", "30/02/2024", "doesn't fit --time-format"},
		{"", "2024-07-01 12:00:00 (PST)", "bad_time"},
		{"", "2024-07-01T12:00:00[Asia/Tokyo]", "bad_time"},
		{"", "2024-07-01 (PST)", "bad_time"},
		{"", "1-Jul-2024 PST", "bad_time"},
		{"", "2024-07-01 12:00:00 (UTC)", "2024-07-01T12:00:00.000Z"},
		{"", "2024-07-01T12:00Z[UTC]", "2024-07-01T12:00:00.000Z"},
		{"", "Mon, 1 Jul 2024 12:00:00 -0700 (PDT)", "2024-07-01T19:00:00.000Z"},
		{"%F %R %Z", "2024-07-01 12:00 PST", "--time-zone"},
		{"%F %R %Z", "2024-07-01 12:00 +03", "2024-07-01T09:00:00.000Z"},
		{"%F %R %Z", "2024-07-01 12:00 GMT", "2024-07-01T12:00:00.000Z"},
		{"%F %R %Z", "2024-10-27 02:30 CEST", "2024-10-27T00:30:00.000Z"},
		{"%F %R %Z", "2024-10-27 02:30 CET", "2024-10-27T01:30:00.000Z"},
		{"%F %R %Z %z", "2024-01-01 12:00 WET +0000", "2024-01-01T12:00:00.000Z"},
	} {
		if got := timeReader(t, settings.Reading{TimeZone: "Europe/Copenhagen", TimeFormat: c.pattern})(c.text); !strings.Contains(got, c.want) {
			t.Errorf("%q as %q is %s, want %s", c.text, c.pattern, got, c.want)
		}
	}
}

// isoAgrees checks the fast parser against the standard library, which is stricter only about leap seconds.
func isoAgrees(t *testing.T, c *clock, text string) {
	t.Helper()
	got, ok := c.parseISO([]byte(text))
	if !ok || text[17:19] == "60" {
		return
	}
	spelled := text[:10] + "T" + text[11:]
	want, err := time.Parse(time.RFC3339, spelled)
	if err != nil {
		want, err = time.Parse(time.RFC3339, spelled+"Z")
	}
	if err != nil || want.UnixMilli() != got {
		t.Fatalf("%q is %s, want %v, %v", text, timetext.FormatTime(got), want, err)
	}
}

func TestMutatedTimesAgreeWithTheStandardLibrary(t *testing.T) {
	c, random := &clock{zone: time.UTC}, rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		when := time.UnixMicro(random.Int64N([]int64{1e9, 1e12, 4e15}[random.IntN(3)]) - 5e8).In(time.FixedZone("", 1800*(random.IntN(5)-2)))
		text := []byte(when.Format([]string{time.RFC3339Nano, "2006-01-02T15:04:05.000Z07:00"}[random.IntN(2)]))
		if got, ok := c.parseISO(text); !ok || got != when.UnixMilli() {
			t.Fatalf("%s is %s, %v", text, timetext.FormatTime(got), ok)
		}
		text[random.IntN(len(text))] = "0123456789:-+.Z /"[random.IntN(17)]
		isoAgrees(t, c, string(text))
	}
}

func FuzzISO(f *testing.F) {
	f.Add("2021-03-01T20:39:52.944+01:00", "2021-03-01 20:40:00")
	f.Fuzz(func(t *testing.T, first, second string) {
		c := &clock{zone: time.UTC}
		isoAgrees(t, c, first)
		isoAgrees(t, c, second)
	})
}

func TestNumbers(t *testing.T) {
	// What each is with no known mark, with a point and with a comma.
	for text, want := range map[string]string{
		"1.5": "1.5 1.5 1.5", "1,5": "1.5 1.5 1.5", "1.234": "1.234 1.234 1234", "1,234": "? 1234 1.234", "0,123": "0.123 0.123 0.123",
		"1.234,5": "1234.5 1234.5 1234.5", "1,234,567": "1234567 1234567 1234567", "−1\u00a0234,50": "-1234.5 -1234.5 -1234.5", "1'234": "1234 1234 1234",
		"(1.5)": "-1.5 -1.5 -1.5", "1,5-": "-1.5 -1.5 -1.5", "2024-05-": "? ? ?",
		"1,5E+3": "1500 1500 1500", "12,34,5": "? ? ?", "-": "? ? ?", "NaN": "? ? ?", "5%": "? ? ?", "1e999": "? ? ?", "1 2": "? ? ?",
	} {
		var got []string
		for _, mark := range []byte{0, '.', ','} {
			if number, err := parseNumber(jsonfields.Value{Text: []byte(text), Kind: jsonfields.String}, mark); err != nil {
				got = append(got, "?")
			} else {
				got = append(got, fmt.Sprint(number))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q is %v, want %s", text, got, want)
		}
	}
}
