package main

import (
	"encoding/json"
	"slices"

	"github.com/spf13/pflag"
)

// jobSchema gives the JSON Schema of a job file, which is made from the flags.
func jobSchema() ([]byte, error) {
	type object = map[string]any
	scalar := []string{"string", "number", "boolean"}
	r, top, report := newReportFlags(), object{}, object{}
	r.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || !r.takes(flag.Name) {
			return
		}
		_, usage := pflag.UnquoteUsage(flag)
		property := object{"description": usage, "type": scalar[:2]}
		switch flag.Value.Type() {
		case "bool":
			property["type"], property["pattern"] = []string{"boolean", "string"}, `\$\{` // Or a variable.
		case "stringToString":
			property["type"] = "object"
		case "stringArray", "list":
			property["type"], property["items"] = []string{"string", "array"}, object{"type": scalar}
		}
		if flag.Name == "join" {
			mapping := object{"type": []string{"string", "object"}, "propertyNames": object{"enum": partsOfJoin}, "required": []string{"name", "input"}}
			property["type"], property["items"] = []string{"string", "array", "object"}, mapping
		}
		if !slices.Contains(ofReport, flag.Name) {
			top[flag.Name] = property
		}
		if !r.isOfWholeJob(flag.Name) {
			report[flag.Name] = property
		}
	})
	report["<<"] = object{"description": "take the settings of another report, by its anchor", "type": []string{"object", "array"}}
	top["reports"] = object{
		"description": "the reports, by name; each inherits the settings above it", "type": "object", "minProperties": 1,
		"additionalProperties": object{"type": []string{"object", "null"}, "properties": report, "additionalProperties": false},
	}
	text, err := json.MarshalIndent(object{
		"$schema": "http://json-schema.org/draft-07/schema#", "title": "A Tidemark job", "type": "object",
		"properties": top, "required": []string{"input", "out", "reports"}, "additionalProperties": false,
	}, "", "  ")
	return append(text, '\n'), err
}
