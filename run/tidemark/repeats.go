package main

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidemark-stream/tidemark/internal/settings"
)

// fieldsFlag is --id or --version, whose first use replaces any default and whose later ones add fields.
type fieldsFlag struct {
	first *string
	more  *[]string
	given bool
}

func addIDFlag(flags *pflag.FlagSet, r *settings.Reading, verb string) {
	flags.Var(&fieldsFlag{first: &r.ID, more: &r.MoreIDs}, "id", "the `FIELD` by which a retried event is known, and "+verb+" once; repeats, for an id of several fields")
}

func addVersionFlags(flags *pflag.FlagSet, r *settings.Reading) {
	flags.Var(&fieldsFlag{first: &r.Version, more: &r.MoreVersions}, "version",
		"of the events with one --id, count only the one whose `FIELD`, a number or a time, is greatest; repeats, to break ties")
	flags.StringVar(&r.Deleted, "deleted", "", "with --version: count none if that one satisfies an `EXPRESSION`")
}

func (f *fieldsFlag) String() string { return *f.first }
func (*fieldsFlag) Type() string     { return "list" }

func (f *fieldsFlag) Append(name string) error { return f.Set(name) }
func (f *fieldsFlag) GetSlice() []string       { return append([]string{*f.first}, *f.more...) }

func (f *fieldsFlag) Replace(names []string) error { //nolint:unparam // It is a pflag.SliceValue.
	*f.first, *f.more = names[0], names[1:]
	return nil
}

func (f *fieldsFlag) Set(name string) error {
	switch {
	case !f.given || name == "" || *f.first == "":
		*f.first, *f.more, f.given = name, nil, true
	case name != *f.first && !slices.Contains(*f.more, name):
		*f.more = append(*f.more, name)
	}
	return nil
}

// noteRepeats tells of each flag that takes one value and was given different ones. The parser keeps no such record,
// so the arguments are parsed again.
func noteRepeats(command *cobra.Command, args []string) {
	flags, last := pflag.NewFlagSet("", pflag.ContinueOnError), map[string]string{}
	flags.AddFlagSet(command.Flags())
	_ = flags.ParseAll(args, func(flag *pflag.Flag, value string) error { // They have been parsed once.
		_, repeats := flag.Value.(pflag.SliceValue)
		if earlier, given := last[flag.Name]; given && earlier != value && !repeats {
			command.PrintErrf("Note: --%s takes one value, so %q replaces %q.\n", flag.Name, value, earlier)
		}
		last[flag.Name] = value
		return nil
	})
}
