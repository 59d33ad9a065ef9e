// Command bench times the tidemark command beside its peers, on the same generated files, checks that their results
// agree, and prints Markdown tables. Run it in the repository:
//
//	go run ./testing/bench -suites headline
//
// DuckDB, Polars and chDB need a python3 on PATH that has requirements.txt, and the Java peers and the Kafka suites a JDK 17 and Maven.
// It fails if results differ. A missed target is only reported.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// A suite prints one table.
type suite struct {
	name string
	run  func(*bench) error
}

var suites = []suite{
	{"headline", headline},
	{"nexmark", nexmark},
	{"costs", costs},
	{"matrix", matrix},
	{"formats", formats},
	{"duckdb", againstDuckDB},
	{"sessions", sessions},
	{"advise", advise},
	{"estimate", estimate},
	{"incremental", incremental},
	{"sync", syncSuite},
	{"scaling", scaling},
	{"scaling-awkward", awkward},
	{"library", library},
	{"library-stream", libraryStream},
	{"library-kafka", kafkaSuite("The library from Kafka", libraryOnKafka)},
	{"kafka", kafkaSuite("Live from Kafka", kafkaThroughput, kafkaLatency, kafkaTrickle)},
	{"healing", kafkaSuite("Healing in a library pipeline", healingRate, healingMemory)},
	{"joins", kafkaSuite("Joins, live from Kafka", lookupOnKafka, withinOnKafka)},
	{"mending", mending},
	{"job", kafkaSuite("A job file", fourReports, healingTime)},
	{"job-estimate", kafkaSuite("Estimates in a live job", estimateCost)},
	{"kafka-flat", kafkaSuite("Memory and the size of a backlog", kafkaFlat)},
	{"live", liveSuite("Live from Pub/Sub's fake", liveThroughput, liveSteady, liveLatency, liveIdle)},
	{"live-flat", liveSuite("Ten minutes live", liveFlat)},
	{"live-keys", liveSuite("Many open keys, live", liveKeys)},
	{"live-users", liveSuite("Daily users, live", liveUsers)},
}

func main() {
	if path := os.Getenv(pinVariable); path != "" {
		if err := hold(path); err != nil {
			log.Fatal(err)
		}
		return
	}
	log.SetFlags(0)
	var names []string
	for _, s := range suites {
		names = append(names, s.name)
	}
	b := new(bench)
	chosen := flag.String("suites", "headline", "all, or some of "+strings.Join(names, ","))
	peerNames := flag.String("peers", "beam,chdb,duckdb,flink,polars,streams", "the peers to run")
	flag.IntVar(&b.events, "events", 5_000_000, "events in a file; the scaling suite also takes ten times as many")
	flag.IntVar(&b.runs, "runs", 5, fmt.Sprintf("report the median of this many runs, or of those that start within %v", repeatTime))
	flag.StringVar(&b.parent, "dir", os.TempDir(), "where to put the work folder, which takes up to 4 kB for each of -events")
	flag.Parse()

	b.peers = strings.FieldsFunc(*peerNames, func(r rune) bool { return r == ',' })
	if *chosen != "all" {
		names = refuseUnknown("suites", strings.Split(*chosen, ","), names)
	}
	refuseUnknown("peers", b.peers, []string{"beam", "chdb", "duckdb", "flink", "polars", "streams"})
	if b.events < 1000 || b.runs < 1 || flag.NArg() > 0 {
		log.Fatal("bench takes only flags, with -events of 1000 or more and -runs of 1 or more")
	}
	if err := b.runSuites(names); err != nil {
		log.Fatal("bench: ", err)
	}
}

func refuseUnknown(flagName string, given, known []string) []string {
	for _, name := range given {
		if !slices.Contains(known, name) {
			log.Fatalf("-%s has %q; it takes %s", flagName, name, strings.Join(known, ", "))
		}
	}
	return given
}

func (b *bench) runSuites(names []string) (err error) {
	var stop func()
	b.ctx, stop = signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if b.dir, err = os.MkdirTemp(b.parent, "tidemark-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()
	defer b.unpin()
	if err := b.prepare(); err != nil {
		return err
	}
	fmt.Printf("%s events; %d cores, %s/%s, %s.\n", humanize.Comma(int64(b.events)),
		runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
	for _, s := range suites {
		if !slices.Contains(names, s.name) {
			continue
		}
		if err := s.run(b); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}
