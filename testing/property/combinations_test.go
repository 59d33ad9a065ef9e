package property_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/pipelines"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

// A reading is an event of a job that combines features. Its time is in microseconds.
type reading struct {
	Micros  int64  `json:"t"`
	Key     string `json:"k"`
	ID      int    `json:"id"`
	Value   int    `json:"v"`
	Version int    `json:"version"`
	Gone    bool   `json:"gone"`
	// The job's filter drops a bot, and the report's drops what is rare.
	Bot  bool `json:"bot"`
	Rare bool `json:"rare"`
}

func (r reading) second() int64 { return r.Micros/1e6 - origin/1000 }

func readingAt(second int64, key string, id int) reading {
	return reading{Micros: 1000*origin + 1e6*second, Key: key, ID: id}
}

func linesOfReadings(readings []reading) (lines []string) {
	for _, r := range readings {
		line, _ := json.Marshal(r)
		lines = append(lines, string(line)+"\n")
	}
	return lines
}

// A combination is features that were drawn together, and their input in its order of arrival.
type combination struct {
	t        *testing.T
	random   *rand.Rand
	settings pipelines.Settings
	// size is that of a window in seconds, or 0 for sessions.
	size     int64
	retain   pipelines.Duration
	readings []reading
	// side is the other input of the join, and sideRows all that it will hold.
	side     string
	form     string
	sideRows []string
}

// longestDelay is in seconds.
const longestDelay = 200

func drawCombination(t *testing.T, random *rand.Rand) *combination {
	sometimes := func() bool { return random.IntN(3) == 0 }
	c := &combination{t: t, random: random}
	shape := oneOf(random, [2]int64{10, 10}, [2]int64{30, 30}, [2]int64{30, 10}, [2]int64{20, 30}, [2]int64{0, 0})
	window := fmt.Sprintf("sliding:%ds/%ds", shape[0], shape[1])
	switch shape[0] {
	case 0:
		window = "session:20s"
	case shape[1]:
		window = fmt.Sprintf("tumbling:%ds", shape[0])
	}
	c.size, c.settings = shape[0], liveSettings(window, oneOf[int64](random, 0, 15), oneOf[int64](random, 0, 40))
	s := &c.settings
	s.ID, s.Aggregates = oneOf(random, "", "id"), []string{"count", oneOf(random, "sum:v", "distinct:v", "min:v"), oneOf(random, "first:v", "last:v")}
	if sometimes() {
		s.Filters = []string{"!bot"}
	}
	if sometimes() {
		s.ReportWhere = []string{"rare=false"}
	}
	if c.size > 0 && !sometimes() {
		s.Fill = oneOf(random, millis(25_000), millis(90_000), pipelines.Duration(eventtime.Unlimited))
	}
	if sometimes() {
		s.WatermarkPer = "k"
	}
	if random.IntN(4) == 0 {
		s.ID, s.Version, s.Deleted = "id", "version", "gone"
	}
	c.drawReadings()
	if random.IntN(2) == 0 {
		c.drawJoin()
	}
	if random.IntN(6) == 0 {
		c.drawSelfJoin()
	}
	if sometimes() && s.Version == "" {
		c.retain = millis(1000 * 2 * longestDelay)
	}
	t.Logf("%d events, retain %v, %+v", len(c.readings), c.retain, c.settings)
	return c
}

func (c *combination) drawReadings() {
	random, now := c.random, int64(longestDelay)
	for id := range 20 + random.IntN(50) {
		now += oneOf(random, 0, random.Int64N(9), random.Int64N(90))
		keys := []string{"a", "a", "b", "c"}
		if id > 8 { // That key falls silent.
			keys = keys[:3]
		}
		r := readingAt(now-oneOf(random, 0, 0, random.Int64N(30), random.Int64N(longestDelay)), oneOf(random, keys...), id)
		r.Micros, r.Value, r.Bot, r.Rare = r.Micros+random.Int64N(900), random.IntN(50), id > 0 && random.IntN(6) == 0, id > 0 && random.IntN(4) == 0
		if c.settings.Version != "" && id > 0 && random.IntN(3) == 0 {
			r.ID, r.Version, r.Gone = random.IntN(id), random.IntN(3), random.IntN(5) == 0
		}
		c.readings = append(c.readings, r)
		if recent := c.readings[max(0, len(c.readings)-1-random.IntN(3))]; c.settings.ID != "" && random.IntN(6) == 0 && now-recent.second() < longestDelay {
			c.readings = append(c.readings, recent)
		}
	}
}

func (c *combination) drawJoin() {
	random, s := c.random, &c.settings
	c.side = filepath.Join(c.t.TempDir(), "side.jsonl")
	form := oneOf(random, "", " within 40s", " as-of 60s", " as-of unlimited")
	seen := map[int]bool{}
	c.form = form
	for i, r := range c.readings {
		if (i == 0 || random.IntN(2) == 0) && (form != "" || !seen[r.Value%9]) {
			seen[r.Value%9] = true
			c.sideRows = append(c.sideRows, fmt.Sprintf(`{"t":%d,"link":%d,"zone":%q}`+"\n", r.Micros+random.Int64N(60e6)-30e6, r.Value%9, oneOf(random, "x", "y")))
		}
	}
	c.writeSide(len(c.sideRows))
	s.Fields, s.Joins = []string{"link=v % 9"}, []string{"m=" + c.side + " on link" + form}
	switch random.IntN(3) {
	case 0:
		s.Keys = append(s.Keys, "m.zone")
	case 1:
		s.Filters = append(s.Filters, `(m.zone ?? "x") == "x"`)
	default:
		s.Aggregates = append(s.Aggregates, "matched=count if m != nil")
	}
}

// ownInput stands for the job's, until a mode has chosen that.
const ownInput = "OWN"

func (c *combination) drawSelfJoin() {
	s := &c.settings
	s.Joins = append(s.Joins, "next="+ownInput+oneOf(c.random, " on k within 25s", " on k as-of 50s if !rare", " within 5s"))
	s.Aggregates = append(s.Aggregates, "followed=count if next != nil", "next_v=max:next.v if next != nil")
}

// on gives settings whose join with the job's own input has that.
func on(input string, s pipelines.Settings) pipelines.Settings {
	s.Joins = slices.Clone(s.Joins)
	for i := range s.Joins {
		s.Joins[i] = strings.Replace(s.Joins[i], "="+ownInput, "="+input, 1)
	}
	return s
}

func (c *combination) writeSide(rows int) { c.write(c.side, c.sideRows[:rows]) }

func (c *combination) write(path string, lines []string) string {
	must(0, os.WriteFile(path, []byte(strings.Join(lines, "")), 0o666))(c.t)
	return path
}

func (c *combination) file(readings []reading) []string {
	return []string{c.write(filepath.Join(c.t.TempDir(), "in.jsonl"), linesOfReadings(readings))}
}

func (c *combination) window(readings []reading, s pipelines.Settings) string {
	job := pipelines.WindowJob{Inputs: c.file(readings), Out: c.t.TempDir(), Settings: s, Execution: execution(c.random)}
	job.Settings = on(job.Inputs[0], s)
	must(pipelines.Window(c.t.Context(), job))(c.t)
	return job.Out
}

func (c *combination) replay(dir string) {
	must(pipelines.Replay(c.t.Context(), pipelines.ReplayJob{Dir: dir, Execution: execution(c.random)}))(c.t)
}

// backfill takes seconds.
func (c *combination) backfill(dir string, archive []reading, from, before int64, discards bool) error {
	at := func(second int64) pipelines.Instant { return pipelines.InstantOf(time.UnixMilli(origin + 1000*second)) }
	_, err := pipelines.Backfill(c.t.Context(), pipelines.BackfillJob{Dir: dir, Inputs: c.file(archive), From: at(from), Before: at(before), DiscardHistory: discards})
	return err
}

// answer gives the windows that end by a second, of one run in which nothing is late.
func (c *combination) answer(readings []reading, until int64) []string {
	s := c.settings
	s.AllowedLateness, s.WatermarkPer = pipelines.Duration(eventtime.Unlimited), ""
	return rowsUntil(shown(c.t, c.window(readings, s)), until)
}

func rowsUntil(rows []cli.Object, until int64) (lines []string) {
	for _, row := range rows {
		if row["window_end"].(string) <= stamp(origin+1000*until) {
			lines = append(lines, fmt.Sprint(row))
		}
	}
	return lines
}

// check compares a folder with the answer.
func (c *combination) check(what, dir string, readings []reading, until int64) {
	c.t.Helper()
	c.checkRows(what, dir, c.answer(readings, until), until)
}

func (c *combination) checkRows(what, dir string, want []string, until int64) {
	c.t.Helper()
	sameRows(c.t, what, []cli.Object{{"rows": want}}, []cli.Object{{"rows": rowsUntil(shown(c.t, dir), until)}})
	if rows, counted := len(shown(c.t, dir)), cli.Int(c.t, cli.Summary(c.t, dir), "windows"); int64(rows) != counted {
		c.t.Fatalf("%s: show has %d rows, and the summary %d", what, rows, counted)
	}
}

const always = 1e6

func lastSecond(readings []reading) int64 {
	return slices.MaxFunc(readings, func(a, b reading) int { return cmp.Compare(a.Micros, b.Micros) }).second()
}

func (c *combination) runWindow() {
	out := c.window(c.readings, c.settings)
	c.replay(out)
	c.check("window and replay", out, c.readings, always)
	checkPanes(c.t, out, false)
}

// runBackfill gives a run one part of the time, and a backfill the other.
func (c *combination) runBackfill() {
	cut := c.readings[len(c.readings)/2].second()
	from, before, inRun := int64(-always), cut+c.size, func(r reading) bool { return r.second() >= cut }
	if c.random.IntN(2) == 0 {
		from, before, inRun = cut-c.size, always, func(r reading) bool { return r.second() < cut }
	}
	if c.size == 0 || strings.Contains(fmt.Sprint(c.settings.Joins), ownInput) { // A session, or an event and its match, may lie across any cut.
		from, before = -always, always
	}
	part := slices.DeleteFunc(slices.Clone(c.readings), func(r reading) bool { // An id's versions stay together.
		return r.ID != 0 && !slices.ContainsFunc(c.readings, func(other reading) bool { return other.ID == r.ID && inRun(other) })
	})
	discards := c.settings.Fill != millis(25_000) && c.random.IntN(2) == 0 // Rows tell how far an event fills only in whole windows.
	if wrong := min(c.readings[0].second(), cut-1); discards && wrong-c.size >= from {
		part = append(part, readingAt(wrong, oneOf(c.random, "a", "c", "wrong"), -1))
	}
	out := c.window(part, c.settings)
	if c.settings.Joins != nil || c.settings.Version != "" || discards || c.random.IntN(2) == 0 {
		c.replay(out)
	}
	must(0, c.backfill(out, c.readings, from, before, discards))(c.t)
	c.replay(out)
	c.check("window and backfill", out, c.readings, always)
}

// runOnFiles lands batches as new files, as a log that is rotated, or with wrong values that are then corrected.
func (c *combination) runOnFiles() {
	in := c.t.TempDir()
	job := pipelines.RunJob{Out: c.t.TempDir(), Reports: []pipelines.Report{{Name: "r", LiveJob: pipelines.LiveJob{Inputs: []string{in}, Settings: on(in, c.settings), Retain: c.retain}}}}
	run := func() {
		_, err := pipelines.Run(c.t.Context(), job)
		if err != nil && c.settings.Joins != nil && strings.Contains(err.Error(), "--replaced corrected") { // A join has only times for evidence.
			job.Reports[0].Replaced = "corrected"
			_, err = pipelines.Run(c.t.Context(), job)
			job.Reports[0].Replaced = ""
		}
		must(0, err)(c.t)
	}
	landed := 0
	for batch := range slices.Chunk(c.readings, 6+c.random.IntN(15)) {
		path := filepath.Join(in, fmt.Sprint(landed, ".jsonl"))
		landed += len(batch)
		if c.side != "" && c.retain == 0 { // No record heals a window that has expired.
			c.writeSide(1 + (len(c.sideRows)-1)*landed/len(c.readings))
		}
		switch way := c.random.IntN(4); {
		case way == 0:
			log := filepath.Join(in, "app.log")
			_ = os.Rename(log, path) // There is none the first time.
			path = log
		case way == 1 && c.retain == 0:
			wrong := slices.Clone(batch)
			for i := range wrong {
				wrong[i].Value += 9 // The join stays as it is.
			}
			c.write(path, linesOfReadings(wrong))
			run()
		case way == 2 && landed > len(batch):
			must(pipelines.Compact(c.t.Context(), job.Dir("r")))(c.t)
		}
		c.write(path, linesOfReadings(batch))
		run()
		c.check("runs on files", job.Dir("r"), c.readings[:landed], always)
	}
}

// runLive keeps the events of one key from the stream, if a backfill can bring them in.
func (c *combination) runLive() {
	j, random := newFollowedJob(c.t, c.settings), c.random
	j.Retain, j.Early = c.retain, oneOf(random, 0, millis(1))
	backfills := c.settings.WatermarkPer == "" && c.retain == 0 && c.size > 0
	streamed, archivedUntil := c.readings, int64(-always)
	if backfills && random.IntN(2) == 0 {
		streamed = slices.DeleteFunc(slices.Clone(c.readings), func(r reading) bool { return r.Key == "c" })
		archivedUntil = lastSecond(c.readings[:12]) + c.size
	}
	latest := int64(-always)
	send := func(readings []reading) {
		for _, r := range readings {
			if !r.Bot || c.settings.Filters == nil {
				latest = max(latest, r.second())
			}
		}
		j.send(linesOfReadings(readings), origin+1000*latest)
	}
	// With no id, the stream's late events would count on top of the archive's.
	backfill := func() {
		before := max(archivedUntil, latest-longestDelay)
		if !backfills || c.settings.ID == "" && before > latest-longestDelay {
			return
		}
		err := c.backfill(j.Out, c.readings, -always, before, false)
		if err == nil {
			archivedUntil = -always
		} else if !strings.Contains(err.Error(), "alive") {
			c.t.Fatal(err)
		}
	}
	j.start()
	for batch := range slices.Chunk(streamed, 8+random.IntN(15)) {
		send(batch)
		switch random.IntN(5) {
		case 0:
			c.replay(j.Out)
		case 1:
			backfill()
		case 2:
			must(0, os.Rename(j.Inputs[0], fmt.Sprint(j.Inputs[0], ".", j.lines)))(c.t)
			c.write(j.Inputs[0], nil)
		default:
			oneOf(random, j.stop, j.crash)()
			if c.settings.WatermarkPer == "" {
				j.Settings.AllowedLateness = millis(oneOf[int64](random, 0, 15_000))
			}
			j.start()
		}
	}
	// These end the windows of every key that the stream has.
	last := lastSecond(c.readings)
	ends := []reading{readingAt(last+longestDelay+100, "a", -1), readingAt(last+longestDelay+100, "b", -2)}
	if !backfills {
		ends = append(ends, readingAt(last+longestDelay+100, "c", -3))
	}
	send(ends)
	if archivedUntil > -always {
		backfill()
	}
	j.stop()
	c.replay(j.Out)
	c.check("a live job", j.Out, slices.Concat(c.readings, ends), last+longestDelay)
}

func TestFeaturesDrawnTogetherGiveTheBatchAnswerInEveryMode(t *testing.T) {
	t.Parallel()
	forSeeds(t, 40, func(t *testing.T, random *rand.Rand) {
		t.Parallel()
		c := drawCombination(t, random)
		c.runWindow()
		c.runBackfill()
		c.runOnFiles()
		if c.settings.Version == "" && c.settings.Joins == nil {
			c.runLive()
		} else if c.settings.Version == "" || c.size > 0 {
			c.runOnStreams()
		}
	})
}
