package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	inputGroup, timeGroup, windowGroup = "Input", "Time", "Window"
	liveGroup, kafkaGroup, runnerGroup = "Live", "Kafka", "Runner"
)

// mainFlags gives, for the commands that have many, those that nearly every use needs. Help lists them first.
var mainFlags = map[string]string{
	"window":      "time window allowed-lateness out key agg",
	"incremental": "time cursor window session out key agg",
	"advise":      "time arrival window target by report",
	"estimate":    "time arrival window key agg",
	"backfill":    "before from dry-run",
}

// flagGroups gives the headings of every command's help, and the order of the flags under each. To put a flag in a
// group, add its name here. COMMAND.NAME is for a flag that belongs elsewhere in one command.
var flagGroups = []struct{ title, names string }{
	{inputGroup, "format pattern records field filter where id version deleted join join-archive decimal-mark"},
	{timeGroup, "time arrival sent created collected loaded time-unit time-zone time-format max-future now"},
	{windowGroup, "window offset session allowed-lateness corrections late-rule watermark-per key agg column fill estimate"},
	{"Incremental", "cursor lookback lookback-window-hours late-allowed days-late-allowed max-session max-session-days backfill-limit backfill-limit-days start-date steps replaced late-sent"},
	{"Advice", "target by level"},
	{"Selection", "late rejected changes history as-of show.estimate since show.key forget.where from before to limit top show.by"},
	{"Output", "out overwrite full-refresh discard-history retain table late-table sync.follow replay.dry-run incremental.dry-run forget.dry-run window.dry-run run.dry-run backfill.dry-run schema job " +
		"advise.dry-run estimate.dry-run show.format json report"},
	{"Scheduling", "config max-late max-rejected max-age max-lag max-silence accept-loss verify strict"},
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

func usagesOf(flags []*pflag.Flag) string {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SortFlags = false
	for _, flag := range flags {
		set.AddFlag(flag)
	}
	return set.FlagUsages()
}

// groupedFlags writes the help of a command's flags under their groups' headings.
func groupedFlags(command *cobra.Command) string {
	var (
		sections []string
		first    []*pflag.Flag
	)
	add := func(title string, flags []*pflag.Flag) {
		if usages := usagesOf(flags); usages != "" {
			sections = append(sections, title+" flags:\n"+usages)
		}
	}
	for name := range strings.FieldsSeq(mainFlags[command.Name()]) {
		first = append(first, command.Flags().Lookup(name))
	}
	add("Main", first)
	for _, group := range flagGroups {
		flags := slices.DeleteFunc(flagsOf(command, group.title), func(flag *pflag.Flag) bool { return slices.Contains(first, flag) })
		if group.title != runnerGroup {
			add(group.title, flags)
		} else if len(flags) > 0 {
			sections = append(sections, "To run on Prism, Flink or Dataflow, see 'tidemark help runners'.\n")
		}
	}
	return strings.Join(sections, "\n")
}

// newRunnersTopic gives the help on the flags that every command with a pipeline shares.
func newRunnersTopic() *cobra.Command {
	advise := newAdvise()
	return &cobra.Command{
		Use:   "runners",
		Short: "The flags that run a command on Prism, Flink or Dataflow",
		Long: "The commands window, replay, backfill, incremental, advise and estimate take these flags,\n" +
			"and a job file takes them as settings. Only those that need it take --temp-dir.\n\n" + usagesOf(flagsOf(advise, runnerGroup)),
	}
}

func groupFlagsInHelp(command *cobra.Command) {
	cobra.AddTemplateFunc("groupedFlags", groupedFlags)
	command.SetUsageTemplate(strings.Replace(command.UsageTemplate(), "Flags:\n{{.LocalFlags.FlagUsages ", "{{groupedFlags . ", 1))
}
