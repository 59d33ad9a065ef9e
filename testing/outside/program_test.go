package outside

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/runner/flinktest"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
	"github.com/tidemark-stream/tidemark/transforms"
)

const module = "github.com/tidemark-stream/tidemark"

var programDir string

func TestMain(m *testing.M) {
	var err error
	if programDir, err = os.MkdirTemp("", "revenue-"); err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(programDir) }()
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%.3000s", what, diff)
	}
}

// asModule copies a folder of this repository to be a module of its own. It has our requirements, so nothing is downloaded.
func asModule(from, dir string) error {
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(cli.Root(), from))); err != nil {
		return err
	}
	for _, name := range []string{"go.mod", "go.sum"} {
		data, err := os.ReadFile(filepath.Join(cli.Root(), name))
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), data, 0o600)
		}
		if err != nil {
			return err
		}
	}
	_, err := runGo(dir, "mod", "edit", "-module=example.com/shop", "-require="+module+"@v0.0.0", "-replace="+module+"="+cli.Root())
	return err
}

func runGo(dir string, args ...string) (string, error) {
	command := exec.Command("go", args...) //nolint:noctx // One build serves all the tests.
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("go %s: %w\n%s", args[0], err, output)
	}
	return string(output), err
}

// An executable builds a folder of this repository as a module of its own, once, and gives its path.
type executable func() (path string, err error)

func executableOf(folder string) executable {
	return sync.OnceValues(func() (string, error) {
		dir := filepath.Join(programDir, filepath.Base(folder))
		err := asModule(folder, dir)
		if err == nil {
			_, err = runGo(dir, "build", "-o", "program")
		}
		return filepath.Join(dir, "program"), err
	})
}

var start = executableOf("testing/outside/testdata/topics").start

// A launch is one run of a program.
type launch struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr bytes.Buffer
	ended          chan struct{}
}

func (build executable) start(t *testing.T, args ...string) *launch {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped: it links a program")
	}
	cli.WatchSources(t)
	path, err := build()
	check(t, err)
	return startCommand(t, exec.Command(path, args...)) //nolint:noctx // It must stop its job.
}

func startCommand(t *testing.T, command *exec.Cmd) *launch {
	t.Helper()
	l := &launch{Cmd: command, t: t, ended: make(chan struct{})}
	l.Stdout, l.Stderr = &l.stdout, &l.stderr
	check(t, l.Start())
	go func() {
		defer close(l.ended)
		_ = l.Wait() // The status is in ProcessState.
	}()
	t.Cleanup(func() {
		_ = l.Process.Signal(os.Interrupt) // Mostly it has ended.
		<-l.ended
	})
	return l
}

// await polls until something holds, or the program ends.
func (l *launch) await(what string, holds func() bool) {
	l.t.Helper()
	for deadline, limited := l.t.Deadline(); !holds(); {
		select {
		case <-l.ended:
			l.t.Fatalf("the program ended before %s:\n%s", what, &l.stderr)
		case <-time.After(50 * time.Millisecond):
		}
		if limited && time.Until(deadline) < 30*time.Second { // That leaves time to stop the job.
			l.t.Fatalf("go test is about to time out, waiting for %s", what)
		}
	}
}

// finish waits for the program to succeed, and gives its counters.
func (l *launch) finish() map[string]int64 {
	l.t.Helper()
	if <-l.ended; !l.ProcessState.Success() || l.stderr.Len() > 0 {
		l.t.Fatalf("the program ended with %v:\n%s", l.ProcessState, &l.stderr)
	}
	counters := map[string]int64{}
	for line := range strings.Lines(l.stdout.String()) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		n, _ := strconv.ParseInt(text, 10, 64)
		counters[name] += n
	}
	return counters
}

func (l *launch) stop() map[string]int64 {
	l.t.Helper()
	check(l.t, l.Process.Signal(os.Interrupt))
	return l.finish()
}

// onFlink is onFlinkByDefault with results that come sooner.
func onFlink(t *testing.T) []string {
	t.Helper()
	return append(onFlinkByDefault(t), "--checkpoint-interval", "1s")
}

// onFlinkByDefault gives the flags of the manual's recipe.
func onFlinkByDefault(t *testing.T) []string {
	t.Helper()
	endpoint, url := flinktest.Cluster(t)
	return []string{"--runner", "flink", "--endpoint", endpoint, "--flink-url", url, "--state-dir", t.TempDir()}
}

type (
	revenue struct{ Orders, Cents int64 }
	order   struct {
		Placed time.Time       `json:"ts"`
		Shop   string          `json:"shop"`
		Amount float64         `json:"amount"`
		Stamp  eventtime.Stamp `json:",omitzero"`
	}
	// A table has the revenue of each shop and start of a window.
	table map[row]revenue
	row   struct {
		Shop  string
		Start int64
	}
)

func (t table) add(shop string, at int64, length time.Duration, r revenue) {
	if key := (row{shop, at - at%length.Milliseconds()}); shop != lastShop {
		t[key] = revenue{t[key].Orders + r.Orders, t[key].Cents + r.Cents}
	}
}

func (t table) hours() table {
	hours := table{}
	for key, r := range t {
		hours.add(key.Shop, key.Start, time.Hour, r)
	}
	return hours
}

func (o order) revenue() revenue { return revenue{1, int64(o.Amount*100 + 0.5)} }

// lastShop has the orders that come long after the rest, and close their windows.
const lastShop = "last"

var (
	firstTime = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	lastOrder = `{"ts":"2025-06-01T00:00:00Z","shop":"` + lastShop + `"}`
)

// A shopFloor makes up the records of partitions, and knows what they add up to.
type shopFloor struct {
	random *rand.Rand
	clocks []time.Time
	shops  int
	// whole has every order that can be read, however late.
	whole    table
	rejected int
}

func newShopFloor(partitions int, apart time.Duration) *shopFloor {
	f := &shopFloor{random: rand.New(rand.NewPCG(1, 2)), shops: 5, whole: table{}}
	for n := range partitions {
		f.clocks = append(f.clocks, firstTime.Add(time.Duration(n)*apart))
	}
	return f
}

// next gives a record of a partition. One in five is up to six minutes behind, a few are a day behind, and one in a
// hundred is to be rejected.
func (f *shopFloor) next(partition int) string {
	f.clocks[partition] = f.clocks[partition].Add(time.Duration(f.random.IntN(20_000)) * time.Millisecond)
	o := order{Placed: f.clocks[partition], Shop: fmt.Sprint("shop-", f.random.IntN(f.shops)), Amount: float64(1+f.random.IntN(1_000_000)) / 100}
	switch {
	case f.random.IntN(100) == 0:
		f.rejected++
		return []string{`{"ts":`, `{"shop":"x"}`, `{"ts":"2135-01-01T00:00:00Z"}`, `{"ts":"2025-01-01T00:00:00Z","amount":"much"}`}[f.rejected%4]
	case f.random.IntN(5) == 0:
		o.Placed = o.Placed.Add(-time.Duration(f.random.IntN(360_000)) * time.Millisecond)
	case f.random.IntN(50) == 0:
		o.Placed = o.Placed.Add(-24 * time.Hour)
	}
	f.whole.add(o.Shop, o.Placed.UnixMilli(), time.Minute, o.revenue())
	text, _ := json.Marshal(o) // It has only plain fields.
	return string(text)
}

// outputs is what the program has written, with each thing that has come twice taken once.
type outputs struct {
	minutes, hours table
	late           map[string]transforms.Late[order]
	rejected       map[string]bool
	// repeats counts those.
	repeats int
}

var suffixes = []string{"-minutes", "-hours", "-late", "-rejected"}

// sightings has the value of each thing that has been written.
type sightings map[string]string

// again reports whether a thing has come before, and fails the test if that was with another value.
func (s sightings) again(t *testing.T, identity string, value []byte) bool {
	t.Helper()
	earlier, found := s[identity]
	if found && earlier != string(value) {
		t.Fatalf("%s was written as\n%s\nand as\n%s", identity, earlier, value)
	}
	s[identity] = string(value)
	return found
}

// readOutputs fails the test if a revision or a late element has come with two values.
func readOutputs(t *testing.T, written func(suffix string) [][]byte) outputs {
	t.Helper()
	out, seen := outputs{minutes: table{}, hours: table{}, late: map[string]transforms.Late[order]{}, rejected: map[string]bool{}}, sightings{}
	note := func(identity string, value []byte) {
		if seen.again(t, identity, value) {
			out.repeats++
		}
	}
	for suffix, current := range map[string]table{"-minutes": out.minutes, "-hours": out.hours} {
		revisions := map[row]int{}
		for _, value := range written(suffix) {
			var pane transforms.Pane[revenue]
			check(t, json.Unmarshal(value, &pane))
			key := row{pane.Key, pane.Window.Start}
			note(fmt.Sprint(suffix, key, pane.Revision), value)
			if pane.Revision > revisions[key] && pane.Key != lastShop {
				revisions[key], current[key] = pane.Revision, pane.Value
			}
		}
	}
	for _, value := range written("-late") {
		var late transforms.Late[order]
		check(t, json.Unmarshal(value, &late))
		place := fmt.Sprint(late.Element.Stamp.Partition, "@", late.Element.Stamp.Position)
		note(place, value)
		out.late[place] = late
	}
	for _, value := range written("-rejected") {
		var rejected transforms.RejectedRecord
		check(t, json.Unmarshal(value, &rejected))
		place := fmt.Sprint(rejected.File, "@", rejected.Offset)
		note(place, value)
		out.rejected[place] = true
	}
	return out
}

// healed gives the minutes with the late orders added.
func (o outputs) healed() table {
	healed := table{}
	for key, r := range o.minutes {
		healed[key] = r
	}
	for _, late := range o.late {
		healed.add(late.Key, late.Time, time.Minute, late.Element.revenue())
	}
	return healed
}

// complete reports whether at least as many records have come out as have gone in.
func (o outputs) complete(f *shopFloor) bool {
	orders := func(t table) (n int64) {
		for _, r := range t {
			n += r.Orders
		}
		return n
	}
	return orders(o.healed()) >= orders(f.whole) && orders(o.hours) >= orders(o.minutes) && len(o.rejected) >= f.rejected
}

// accountFor requires each record to be in a minute and its hour, or late, or rejected, and only one of those.
func (o outputs) accountFor(t *testing.T, f *shopFloor) {
	t.Helper()
	same(t, "the minutes with the late orders", f.whole, o.healed())
	same(t, "the hours", o.minutes.hours(), o.hours)
	same(t, "the rejected records", f.rejected, len(o.rejected))
}
