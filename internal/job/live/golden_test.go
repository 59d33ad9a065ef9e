package live

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/graphx"
	pipepb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/pipeline_v1"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
)

var rewrite = flag.Bool("rewrite", false, "write the golden files anew, which breaks running jobs if they change")

func golden(t *testing.T, name string, fresh []byte) []byte {
	t.Helper()
	if *rewrite {
		if err := os.WriteFile("testdata/"+name, fresh, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return must(os.ReadFile("testdata/" + name))
}

// Dataflow's --update needs the same names, coders, state and timers. A step may only gain state.
func TestTheDataflowGraphIsAsReleased(t *testing.T) {
	p, s := beam.NewPipelineWithRoot()
	if err := newJob("gs://bucket/out").Build(s); err != nil {
		t.Fatal(err)
	}
	edges, _, err := p.Build()
	if err != nil {
		t.Fatal(err)
	}
	components := must(graphx.Marshal(edges, &graphx.Options{Environment: &pipepb.Environment{}})).GetComponents()
	var coder func(id string) string
	coder = func(id string) string {
		c := components.GetCoders()[id]
		name := strings.TrimSuffix(strings.TrimPrefix(c.GetSpec().GetUrn(), "beam:coder:"), ":v1")
		for _, part := range c.GetComponentCoderIds() {
			name += "(" + coder(part) + ")"
		}
		return name
	}
	var lines []string
	for _, transform := range components.GetTransforms() {
		if len(transform.GetSubtransforms()) > 0 {
			continue
		}
		line := transform.GetUniqueName() + " " + transform.GetSpec().GetUrn()
		for _, output := range transform.GetOutputs() {
			line += " gives " + coder(components.GetPcollections()[output].GetCoderId())
		}
		var parDo pipepb.ParDoPayload
		if transform.GetSpec().GetUrn() == graphx.URNParDo && proto.Unmarshal(transform.GetSpec().GetPayload(), &parDo) == nil {
			for _, name := range slices.Sorted(maps.Keys(parDo.GetStateSpecs())) {
				spec := parDo.GetStateSpecs()[name]
				line += fmt.Sprintf(", state %s value[%s] bag[%s]", name, coder(spec.GetReadModifyWriteSpec().GetCoderId()), coder(spec.GetBagSpec().GetElementCoderId()))
			}
			for name, timer := range parDo.GetTimerFamilySpecs() {
				line += fmt.Sprintf(", timers %s %v", name, timer.GetTimeDomain())
			}
		}
		lines = append(lines, line+"\n")
	}
	slices.Sort(lines)
	graph := strings.Join(lines, "")
	if diff := cmp.Diff(string(golden(t, "dataflow.graph", []byte(graph))), graph); diff != "" {
		t.Errorf("the graph has changed, so a running job could not be updated (-released +now):\n%s", diff)
	}
}

// A runner's state and a journal's checkpoints hold these snapshots.
func TestReleasedSnapshotsStillRestore(t *testing.T) {
	job, at := newJob(t.TempDir()), func(clock string) int64 { return windowtest.At(clock).UnixMilli() }
	job.Host = Journal
	before := newChain(job)
	before.step(t, at("10:00"), message(1, "10:00:10", "ann"), message(2, "10:00:20", "bo"), message(3, "10:01:10", "ann"))
	before.step(t, at("10:01"))
	snapshots := map[string][]byte{}
	name := func(i, n int) string { return fmt.Sprint(before.programs[i].Stage, n) }
	for i, machines := range before.machines {
		for n, m := range machines {
			snapshots[name(i, n)] = m.Snapshot()
		}
	}
	released := map[string][]byte{}
	if err := json.Unmarshal(golden(t, "snapshots.json", must(json.MarshalIndent(snapshots, "", " "))), &released); err != nil {
		t.Fatal(err)
	}

	after := newChain(job)
	for i, machines := range after.machines {
		for n, m := range machines {
			if err := m.Restore(released[name(i, n)]); err != nil {
				t.Fatal(name(i, n), err)
			}
		}
	}
	retry := message(2, "10:00:20", "bo")
	retry.ID = "another"
	r := after.step(t, at("10:01"), message(1, "10:00:10", "redelivered"), retry, message(4, "10:00:30", "ann"), message(5, "10:00:30", "cy"))
	results := string(r.Piles[fileResults].Data) + string(after.step(t, at("10:02")).Piles[fileResults].Data)
	for _, want := range []string{`"count":4,"distinct_user":3,"timing":"correction","revision":2`, `"count":1,"distinct_user":1,"timing":"on_time","revision":1`} {
		if !strings.Contains(results, want) || r.Tally != (folder.Tally{Read: 3, Duplicate: 1}) {
			t.Errorf("after restoring, the tally is %+v and the results lack %s:\n%s", r.Tally, want, results)
		}
	}
}
