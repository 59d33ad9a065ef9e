package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const liveGroup, kafkaGroup, runnerGroup = "Live", "Kafka", "Runner"

// flagGroups gives the headings of every command's help, and the order of the flags under each. To put a flag in a
// group, add its name here. COMMAND.NAME is for a flag that belongs elsewhere in one command.
var flagGroups = []struct{ title, names string }{
	{"Input", "format pattern records field filter where id version deleted join join-archive decimal-mark"},
	{"Time", "time arrival sent created collected loaded time-unit time-zone time-format max-future now"},
	{"Window", "window offset session allowed-lateness corrections late-rule watermark-per key agg column fill"},
	{"Incremental", "cursor lookback lookback-window-hours late-allowed days-late-allowed max-session max-session-days backfill-limit backfill-limit-days start-date steps replaced late-sent"},
	{"Advice", "target by level"},
	{"Selection", "late rejected changes history as-of estimate since show.key forget.where from before to limit top show.by"},
	{"Output", "out overwrite full-refresh discard-history retain table late-table sync.follow replay.dry-run incremental.dry-run forget.dry-run window.dry-run run.dry-run backfill.dry-run schema job " +
		"advise.dry-run estimate.dry-run show.format json report"},
	{"Scheduling", "config max-late max-rejected max-age max-lag accept-loss verify strict"},
	{liveGroup, "follow print metrics results-topic late-topic rejected-topic early replay-every idle-after horizon window.retain shards memory settle ack-deadline"},
	{kafkaGroup, "start until group skip-lost kafka-config schema-registry"},
	{"Demo", "seed live demo.to length"},
	{runnerGroup, "runner verbose block-size task-events temp-dir job-name async endpoint artifact-endpoint parallelism flink-option " +
		"environment-type environment-config project region staging-location sdk-container-image dry-run"},
}

// flagsOf gives those of a command's flags that are in a group.
func flagsOf(command *cobra.Command, title string) (flags []*pflag.Flag) {
	prefix, names, all := command.Name()+".", []string{}, []string{}
	for _, group := range flagGroups {
		all = append(all, strings.Fields(group.names)...)
		if group.title == title {
			names = strings.Fields(group.names)
		}
	}
	for _, name := range names {
		if flag := command.Flags().Lookup(strings.TrimPrefix(name, prefix)); flag != nil && !slices.Contains(all, prefix+name) {
			flags = append(flags, flag)
		}
	}
	return flags
}

// groupedFlags writes the help of a command's flags under their groups' headings.
func groupedFlags(command *cobra.Command) string {
	var sections []string
	for _, group := range flagGroups {
		flags := pflag.NewFlagSet(group.title, pflag.ContinueOnError)
		flags.SortFlags = false
		for _, flag := range flagsOf(command, group.title) {
			flags.AddFlag(flag)
		}
		if flags.HasAvailableFlags() {
			sections = append(sections, group.title+" flags:\n"+flags.FlagUsages())
		}
	}
	return strings.Join(sections, "\n")
}

func groupFlagsInHelp(command *cobra.Command) {
	cobra.AddTemplateFunc("groupedFlags", groupedFlags)
	command.SetUsageTemplate(strings.Replace(command.UsageTemplate(), "Flags:\n{{.LocalFlags.FlagUsages ", "{{groupedFlags . ", 1))
}
