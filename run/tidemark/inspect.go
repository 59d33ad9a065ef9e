package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/timetext"
	"github.com/tidemark-stream/tidemark/pipelines"
)

type inspectCommand struct {
	reading   settings.Reading
	json, job bool
	access    pipelines.TopicAccess
}

func newInspect() *cobra.Command {
	var c inspectCommand
	command := &cobra.Command{
		Use:   "inspect INPUT...",
		Short: "Describe a file or a topic that you haven't seen, and suggest a command",
		Long: fmt.Sprintf(`Inspect reads the first %s records. It prints the format, the fields with their
types and a sample, how far out of order each time is, and a window command to start from.`, textfmt.Number(record.InspectedRecords)),
		Example: "  tidemark inspect access.log",
		Args:    cobra.MinimumNArgs(1),
		RunE:    c.run,
	}
	addSpellingFlags(command, &c.reading)
	addTopicFlags(command, &c.access.KafkaConfig, &c.access.SchemaRegistry)
	command.Flags().BoolVar(&c.job, "job", false, "print a job file to start from, for tidemark run")
	command.Flags().BoolVar(&c.json, "json", false, "print one JSON object")
	return command
}

func (c *inspectCommand) run(command *cobra.Command, names []string) error {
	if err := plan.CheckSpelling(c.reading); err != nil {
		return settings.Usage(err)
	}
	spool, err := os.MkdirTemp("", "tidemark-inspect-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(spool) }()
	paths, err := c.access.Sample(command.Context(), names, record.InspectedRecords, spool)
	if err != nil {
		return err
	}
	inputs, err := source.Locate(command.Context(), paths, command.InOrStdin(), spool)
	if err != nil {
		return err
	}
	files, err := source.List(command.Context(), inputs, "")
	if err != nil {
		return err
	}
	found, err := record.Inspect(command.Context(), files, c.reading)
	if err != nil {
		return err
	} else if found.Read == 0 {
		return errors.New("the input has no records")
	}
	found.Fields = slices.DeleteFunc(found.Fields, func(f record.InspectedField) bool { return f.Name == stream.PartitionField })
	words := suggest(found, names, command)
	if c.job {
		return printJobFile(command.OutOrStdout(), names, words)
	}
	suggested := textfmt.Command(words...)
	if c.json {
		return json.NewEncoder(command.OutOrStdout()).Encode(struct {
			*record.Inspection
			Command string `json:"command,omitempty"`
		}{found, suggested})
	}
	return printInspection(command.OutOrStdout(), found, len(files), suggested)
}

func printInspection(to io.Writer, found *record.Inspection, files int, suggested string) error {
	lines := []string{fmt.Sprintf("The format is %s, in %s. This is from the first %s.", found.Format, textfmt.Count(files, "file"), textfmt.Count(found.Read, "record"))}
	if found.Records != "" {
		lines = append(lines, "The events are the elements of the array "+found.Records+".")
	}
	if found.Unreadable > 0 {
		lines = append(lines, fmt.Sprintf("%s can't be read, as where %s.", textfmt.Count(found.Unreadable, "record"), found.Fault))
	}
	fields, times := textfmt.Table{Indent: "  "}, textfmt.Table{Indent: "  "}
	fields.Add("field", "type", "filled", "sample")
	times.Add("time", "earliest", "latest", "out of order", "by at most")
	for _, f := range found.Fields {
		fields.Add(f.Name, f.Type, textfmt.Share(int64(f.Filled), int64(found.Read-found.Unreadable)), textfmt.Shorten(f.Sample, 60))
		if o := f.Order; o != nil {
			times.Add(f.Name, o.Earliest.String(), o.Latest.String(), textfmt.Share(int64(o.Behind), int64(f.Filled)), textfmt.Millis(o.MostBehind))
		}
	}
	say := func(lines ...string) (err error) {
		for _, line := range lines {
			_, err = fmt.Fprintln(to, textfmt.Text(line))
		}
		return err
	}
	if err := errors.Join(say(append(lines, "")...), fields.Write(to), say("")); err != nil || suggested != "" {
		return errors.Join(err, times.Write(to), say("", "Start from this command. 'tidemark advise' measures the allowed lateness on the whole input.", "  "+suggested))
	}
	lines = []string{"No field reads as a time. For a log of free text give --pattern, and for another spelling of times --time-format."}
	for _, f := range found.Fields {
		if f.Hint != "" {
			lines = append(lines, f.Hint+".")
		}
	}
	return say(lines...)
}

var (
	eventTimeName   = regexp.MustCompile(`(?i)^(ts|t|@?time(stamp)?|derived_tstamp)$|event.?time|occurred|created|timeUnixNano`)
	arrivalTimeName = regexp.MustCompile(`(?i)arriv|receiv|ingest|collect|load|etl|observed|process`)
)

// suggest gives the words of a window command, or none if no field is a time.
func suggest(found *record.Inspection, inputs []string, command *cobra.Command) []string {
	times := found.Times()
	if len(times) == 0 {
		return nil
	}
	fitness := func(f record.InspectedField) (score int) {
		if score = 4 * f.Filled / found.Read; eventTimeName.MatchString(f.Name) {
			score++
		} else if arrivalTimeName.MatchString(f.Name) {
			score--
		}
		return score
	}
	chosen := slices.MaxFunc(times, func(a, b record.InspectedField) int { return fitness(a) - fitness(b) })
	words := append([]string{"tidemark", "window"}, inputs...)
	for _, name := range strings.Fields("format pattern records time-unit time-zone time-format decimal-mark kafka-config schema-registry") {
		if value := command.Flag(name).Value.String(); value != "" || name == "records" && found.Records != "" {
			words = append(words, "--"+name, cmp.Or(value, found.Records))
		}
	}
	words = append(words, "--time", chosen.Name)
	if at := slices.IndexFunc(found.Fields, func(f record.InspectedField) bool {
		return f.Type == "text" && f.Distinct > 1 && 2*f.Distinct <= f.Filled
	}); at >= 0 {
		words = append(words, "--key", found.Fields[at].Name)
	}
	span := chosen.Order.Latest.Millis - chosen.Order.Earliest.Millis
	size, wait := roundUp(span/100, time.Minute, time.Hour, 24*time.Hour), "0s"
	if behind := chosen.Order.MostBehind; behind > max(span/2, time.Hour.Milliseconds()) {
		wait = "unlimited" // The file is in no order of time.
	} else if behind > 0 {
		wait = roundUp(behind, time.Second, 10*time.Second, time.Minute, 10*time.Minute, time.Hour, 6*time.Hour, 24*time.Hour, 7*24*time.Hour, eventtime.Unlimited)
	}
	return append(words, "--window", "tumbling:"+size, "--allowed-lateness", wait, "--out", "out")
}

// printJobFile writes the suggested command as a job with one report.
func printJobFile(to io.Writer, inputs, words []string) error {
	if words == nil {
		return errors.New("no field reads as a time, so there is no job to suggest; run inspect without --job to see the fields")
	}
	top, report := map[string]any{"input": inputs}, map[string]any{"agg": []string{"count"}}
	for pair := range slices.Chunk(words[2+len(inputs):], 2) {
		switch name := strings.TrimPrefix(pair[0], "--"); name {
		case "window", "key":
			report[name] = pair[1]
		default:
			top[name] = pair[1]
		}
	}
	encoder := yaml.NewEncoder(to)
	encoder.SetIndent(2)
	if err := encoder.Encode(top); err != nil {
		return err
	}
	encoder = yaml.NewEncoder(to) // A second document would start with a line of dashes.
	encoder.SetIndent(2)
	return encoder.Encode(map[string]any{"reports": map[string]any{"events": report}})
}

// roundUp gives the first of the steps that is at least millis, or else the last.
func roundUp(millis int64, steps ...time.Duration) string {
	for len(steps) > 1 && steps[0].Milliseconds() < millis {
		steps = steps[1:]
	}
	return timetext.FormatDuration(steps[0])
}
