package e2e_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

const module = "github.com/tidemark-stream/tidemark/"

// mayImport names the layers that each may import, besides itself. docs/architecture.md draws this.
var mayImport = map[string]string{
	"eventtime":  "",
	"triggers":   "eventtime",
	"base":       "eventtime",
	"aggregate":  "eventtime base",
	"core":       "eventtime base",
	"runner":     "base",
	"settings":   "eventtime base aggregate",
	"advice":     "eventtime base settings",
	"beamx":      "eventtime triggers base aggregate core runner",
	"input":      "eventtime base aggregate core settings",
	"operator":   "eventtime base core settings input",
	"plan":       "eventtime base aggregate core settings input operator",
	"output":     "eventtime base aggregate core settings input operator plan",
	"batch":      "eventtime base aggregate core runner settings beamx input operator plan output",
	"stream":     "eventtime base aggregate core runner settings beamx input operator plan output batch",
	"connectors": "eventtime triggers base aggregate core runner settings beamx input plan stream transforms",
	"runners":    "runner",
	"examples":   "eventtime triggers transforms connectors runners",
	"transforms": "eventtime triggers base aggregate core runner settings advice beamx input plan",
	"job":        "eventtime base aggregate core runner settings advice beamx input plan output batch stream",
	"keep":       "eventtime base settings advice plan output stream job",
	"present":    "eventtime base aggregate settings advice input plan output job keep",
	"pipelines":  "eventtime base aggregate runner settings advice input plan output batch stream job keep",
	"run":        "eventtime base aggregate runner settings advice input plan output batch stream job keep present pipelines",
}

// The command's layers share what is below them with the library's, and link none of it.
var command, library = words("job keep present pipelines run"), words("connectors transforms")

// pure lists the packages that have no Beam, no I/O and no context.
var pure = words("eventtime internal/timetext internal/windowing internal/core internal/aggregate internal/advice internal/advice/nowcast internal/base/decimal")

// layerOf gives "" for a package of another module.
func layerOf(path string) string {
	inside, ours := strings.CutPrefix(path, module)
	if !ours {
		return ""
	}
	layer, _, _ := strings.Cut(strings.TrimPrefix(inside, "internal/"), "/")
	if layer == "timetext" || layer == "windowing" { // They are the part of that layer which users don't need.
		return "eventtime"
	}
	return layer
}

func TestImportsPointOneWay(t *testing.T) {
	t.Parallel()
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports ","}} {{join .Deps ","}}`, "./...")
	list.Dir = cli.Root()
	result := cli.Finish(t, list)
	fails(t, result, 0)
	pureFound := 0
	for line := range strings.Lines(result.Stdout) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), " ")
		path, imports, reached := fields[0], strings.Split(fields[1], ","), strings.Split(fields[2], ",")
		layer := layerOf(path)
		allowed, known := mayImport[layer]
		if layer == "testing" {
			continue
		} else if !known {
			t.Errorf("%s is in no layer", path)
		}
		for _, other := range imports {
			if to := layerOf(other); to != "" && to != layer && !slices.Contains(words(allowed), to) {
				t.Errorf("%s imports %s, but %s may import only: %s", path, other, layer, allowed)
			}
			if layer == "input" && other == module+"internal/base/timeindex" {
				t.Errorf("%s imports %s, but only the join's operator knows how records are indexed", path, other)
			}
			if layer == "job" && layerOf(other) == "job" {
				t.Errorf("%s imports %s, but what jobs share belongs in a layer below them", path, other)
			}
		}
		if slices.Contains(command, layer) && slices.ContainsFunc(reached, func(name string) bool { return slices.Contains(library, layerOf(name)) }) {
			t.Errorf("%s links the library, which is %v", path, library)
		}
		if slices.Contains(pure, strings.TrimPrefix(path, module)) {
			pureFound++
			if slices.ContainsFunc(imports, func(name string) bool { return slices.Contains(words("os io net context"), name) }) ||
				slices.ContainsFunc(reached, func(name string) bool { return strings.Contains(name, "apache/beam") }) {
				t.Errorf("%s is no longer pure: it imports %v", path, imports)
			}
		}
	}
	same(t, "the pure packages found", len(pure), pureFound)
}
