package delivery_test

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

// oddKeys are those that a table gets wrong most easily. The long ones differ only at their ends, and don't compress.
var oddKeys = func() []any {
	long, random := make([]byte, 5000), rand.NewChaCha8([32]byte{})
	_, _ = random.Read(long) // It never fails.
	return []any{nil, "null", `it's "q"`, "a\x00b", "a␀b", "a\x00", "a", `\N`, "tab\t\\\nline", "'); DROP TABLE x; --", hex.EncodeToString(long) + "1", hex.EncodeToString(long) + "2"}
}()

// A story does random things to one folder.
type story struct {
	database
	random      *rand.Rand
	input, out  string
	job         []string
	incremental bool
	files       int
	// loader is the table of someone who loads each file of results once, in order.
	loader struct {
		lineage any
		loaded  map[any]bool
		rows    map[string]cli.Object
	}
}

func TestAfterAnythingTheTableEqualsShow(t *testing.T) {
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("TIDEMARK_SEEDS"), "10"))
	check(t, err)
	jobs := []string{
		"window % --out % --overwrite --key k --key u --window tumbling:1h --allowed-lateness 0 --corrections 2h",
		"window % --out % --overwrite --key k --window session:40m --allowed-lateness 0 --corrections 2h",
		"incremental % --out % --cursor ts --lookback-window-hours 1 --key k --key u --window sliding:2h/1h",
		"incremental % --out % --cursor ts --lookback-window-hours 1 --key k --window session:40m",
		"incremental % --out % --cursor ts --lookback-window-hours 1 --session k --max-session-days 0.5",
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			s := story{database: connect(t, nil), random: rand.New(rand.NewPCG(uint64(seed), 14)), input: t.TempDir(), out: newOut(t)}
			s.job = line(jobs[seed%len(jobs)]+" --time ts --agg count --agg sum:n --agg mean:n --agg distinct:u", s.input, s.out)
			if s.incremental = s.job[0] == "incremental"; s.incremental && s.random.IntN(2) == 0 {
				s.job = append(s.job, "--retain", "8h")
			}
			if s.incremental {
				s.job = append(s.job, "--replaced", []string{"corrected", "rotated"}[seed%2])
			}
			s.land(s.files)
			cli.Run(t, s.job...)
			for range 30 {
				if s.step(); s.random.IntN(3) == 0 {
					s.checkCopies()
				}
			}
			s.checkCopies()
		})
	}
}

// land writes a file, whose events are around the hour of its number, and some long before.
func (s *story) land(number int) {
	var events []event
	for range 12 {
		at := time.Date(2024, 1, 1, number, s.random.IntN(90), 0, 0, time.UTC)
		if s.random.IntN(4) == 0 {
			at = at.Add(-time.Duration(s.random.IntN(600)) * time.Minute)
		}
		events = append(events, event{
			"ts": at, "k": oddKeys[s.random.IntN(len(oddKeys))], "u": []any{nil, "ann", "bo"}[s.random.IntN(3)], "n": float64(s.random.IntN(1000)) / 100,
			"dvce_created_tstamp": at, "dvce_sent_tstamp": at.AddDate(0, 0, 9*(s.random.IntN(8)/7)),
		})
	}
	writeEvents(s.T, filepath.Join(s.input, fmt.Sprintf("%03d.jsonl", number)), events...)
	s.files = max(s.files, number+1)
}

func (s *story) step() {
	args := s.job
	switch choice := s.random.IntN(20); {
	case choice < 10:
		s.land(s.files)
	case choice < 12:
		s.land(s.random.IntN(s.files))
	case choice < 15:
		args = []string{"replay", s.out, fmt.Sprint("--late-sent=", s.incremental && choice == 12)}
	case choice < 16 && s.incremental:
		args = append(slices.Clone(args), "--full-refresh", "--discard-history")
	case choice < 18:
		before := [][]cli.Object{cli.Show(s.T, s.out), cli.Show(s.T, s.out, "--changes", "--since", "0")}
		args = []string{"compact", s.out}
		defer func() {
			same(s.T, "show after compact", before, [][]cli.Object{cli.Show(s.T, s.out), cli.Show(s.T, s.out, "--changes", "--since", "0")})
		}()
	case choice < 19:
		args = []string{"forget", s.out, "--where", []string{"u=ann", "k=a", fmt.Sprint("k=", oddKeys[2]), fmt.Sprint("k=", oddKeys[10])}[s.random.IntN(4)]}
	default:
		args = s.syncArgs(s.out)
	}
	patience := time.Minute
	if s.random.IntN(5) == 0 {
		patience = time.Duration(s.random.IntN(120)) * time.Millisecond
	}
	s.Log(args[0], args[len(args)-1][:min(20, len(args[len(args)-1]))], killed(s.T, patience, args...))
}

func (s *story) checkCopies() {
	want, summary := shown(s.T, s.out), cli.Summary(s.T, s.out)
	s.sync(s.out, "--late-table", s.table+"late")
	same(s.T, "the table", want, s.rows())
	var missedInShow, missedInTable int64
	for _, row := range cli.Show(s.T, s.out) {
		if row["missed"] != nil {
			missedInShow += cli.Int(s.T, row, "missed")
		}
	}
	check(s.T, s.QueryRow(s.Context(), "SELECT coalesce(sum(missed), 0) FROM "+s.quoted()).Scan(&missedInTable))
	same(s.T, "the events that the table's rows lack", missedInShow, missedInTable)
	same(s.T, "the summary's windows", int64(len(want)), cli.Int(s.T, summary, "windows"))
	same(s.T, "a loader's table", want, s.load(summary))

	var inTable, inShow [2]int
	check(s.T, s.QueryRow(s.Context(), "SELECT count(*), count(*) FILTER (WHERE replayed) FROM "+pgx.Identifier{s.table + "late"}.Sanitize()).Scan(&inTable[0], &inTable[1]))
	for _, late := range cli.Show(s.T, s.out, "--late") {
		if inShow[0]++; late["replayed"] == true {
			inShow[1]++
		}
	}
	same(s.T, "the late events, and those replayed", inShow, inTable)
}

// load follows docs/formats.md.
func (s *story) load(summary cli.Object) []string {
	l := &s.loader
	if l.lineage != summary["lineage"] {
		l.lineage, l.loaded, l.rows = summary["lineage"], map[any]bool{}, map[string]cli.Object{}
	}
	for _, file := range summary["files"].([]any) {
		path := file.(cli.Object)["path"].(string)
		if l.loaded[path] || !strings.HasPrefix(path, "results/") {
			continue
		}
		data, err := os.ReadFile(filepath.Join(s.out, path))
		check(s.T, err)
		for _, pane := range cli.Objects(s.T, string(data)) {
			id := fmt.Sprintf("%#v", []any{pane["session_id"], pane["window_start"], pane["window_end"], pane["key"]})
			if l.rows[id] = pane; pane["retracted"] == true {
				delete(l.rows, id)
			}
			key, _ := pane["key"].(cli.Object)
			maps.Copy(pane, key)
			for _, name := range line("key timing revision retracted commit committed_at first_pane later_panes caused_by") {
				delete(pane, name)
			}
		}
		l.loaded[path] = true
	}
	return sortedTexts(slices.Collect(maps.Values(l.rows)))
}
