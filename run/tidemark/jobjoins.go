package main

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/pipelines"
)

// partsOfJoin are the names in a join that is written as a mapping. Those up to if make its text.
var partsOfJoin = strings.Fields("name input on within as-of at if field time-unit format")

// setJoins takes the setting join, whose items may be mappings.
func (l *jobLoader) setJoins(r *reportFlags, value *yaml.Node) error {
	if r.Flags().Changed("join") {
		return nil
	}
	texts := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range itemsOf(value) {
		if item.Kind == yaml.MappingNode {
			item = &yaml.Node{Kind: yaml.ScalarNode, Line: item.Line, Value: l.joinOf(item, &r.window.job.Settings.Reading)}
			if item.Value == "" {
				continue
			}
		}
		texts.Content, r.joinLines = append(texts.Content, item), append(r.joinLines, item.Line)
	}
	if value.Tag == "!!null" {
		texts = value
	}
	return setFlag(r.Command, "join", texts)
}

// itemsOf takes a value that is no list for its only item.
func itemsOf(value *yaml.Node) (items []*yaml.Node) {
	items = []*yaml.Node{cmp.Or(value.Alias, value)}
	if items[0].Kind == yaml.SequenceNode {
		items = slices.Clone(items[0].Content)
	}
	for i, item := range items {
		items[i] = cmp.Or(item.Alias, item)
	}
	return items
}

// joinOf gives the text of a mapping, and adds what that can't say to the settings. It gives "" for one that it refuses.
func (l *jobLoader) joinOf(mapping *yaml.Node, reading *settings.Reading) string {
	parts, faults := l.partsOf(mapping)
	one := func(name string) string { return strings.Join(parts[name], ",") }
	switch {
	case faults > 0:
		return ""
	case one("name") == "" || one("input") == "":
		l.refuse(mapping.Line, "a join needs a name and an input")
		return ""
	case parts["within"] != nil && parts["as-of"] != nil:
		l.refuse(mapping.Line, "the join %s has both within and as-of; give one", one("name"))
		return ""
	case parts["on"] == nil && parts["within"] == nil && parts["as-of"] == nil:
		l.refuse(mapping.Line, "the join %s is a lookup, so it needs on: the field that holds its key", one("name"))
		return ""
	}
	spec := one("name") + "=" + one("input")
	for _, name := range partsOfJoin[2:7] {
		if parts[name] != nil {
			spec += " " + name + " " + one(name)
		}
	}
	if input, _ := settings.JoinInput(spec); input != "" && input != one("input") {
		l.refuse(mapping.Line, "the input of the join %s has a word such as on or within between spaces; rename it, or write ? for those spaces", one("name"))
		return ""
	}
	if own := (settings.JoinReading{Format: one("format"), TimeUnit: one("time-unit"), Fields: parts["field"]}); !reflect.ValueOf(own).IsZero() {
		if reading.JoinReadings == nil {
			reading.JoinReadings = map[string]settings.JoinReading{}
		}
		reading.JoinReadings[one("name")] = own
	}
	return spec
}

func (l *jobLoader) partsOf(mapping *yaml.Node) (parts map[string][]string, faults int) {
	parts = map[string][]string{}
	for _, part := range l.settingsOf(mapping, "a join") {
		name := part.name.Value
		texts, err := valuesOf(part.value)
		switch {
		case !slices.Contains(partsOfJoin, name):
			err = fmt.Errorf("a join has no such setting; it takes %s", strings.Join(partsOfJoin, ", "))
		case err == nil && len(texts) != 1 && name != "on" && name != "field":
			err = errors.New("it takes one value")
		}
		if err != nil {
			l.refuse(part.name.Line, "%s: %v", name, err)
			faults++
		}
		parts[name] = texts
	}
	return parts, faults
}

// itemOf names, among a report's lines, the item of a list that has a fault.
func itemOf(cause fault.Fault) string { return fmt.Sprint(cause.Setting, " ", cause.Item) }

// withLines gives each fault of a join that a run has found the line of that join.
func (job *jobFile) withLines(err error) error {
	file, others := yamlFile{path: job.file}, []error{}
	for _, leaf := range leavesOf(err) {
		report, _ := errors.AsType[pipelines.ReportError](leaf)
		cause, _ := errors.AsType[fault.Fault](leaf)
		if line := job.lines[report.Name][itemOf(cause)]; line > 0 {
			file.refuse(line, "%s", asSettings(report.Err.Error()))
		} else {
			others = append(others, leaf)
		}
	}
	if file.faults == nil {
		return err
	}
	located := errors.Join(file.err(), errors.Join(others...))
	if _, isUsage := errors.AsType[settings.UsageError](err); isUsage {
		return settings.Usage(located)
	}
	return located
}
