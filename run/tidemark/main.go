// Command tidemark windows events by their own time, sets the late ones aside,
// and folds them back in. See docs/command.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tidemark-stream/tidemark/internal/base/ballast"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/pipelines"
)

// The exit statuses.
const (
	statusDone = iota
	statusFailed
	statusUsage
	statusOverLimit
)

func main() {
	debug.SetTraceback("crash") // Or a panic would exit with 2, which tells a supervisor that a restart is of no use.
	pipelines.Init()
	runner.CaptureLogs()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second Ctrl-C ends the process at once.
	ballast.Hold()
	os.Exit(execute(ctx, newRoot()))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "tidemark",
		Short: "Event-time windows that lose no late event",
		Long: `Tidemark counts and sums events in windows of their own time. An event that
arrives too late goes to a side output, and a replay folds it back in.

Exit status: 0 done; 1 failed; 2 wrong usage; 3 done, but over a limit such as --max-late, or with a note under --strict.`,
		Example: `  tidemark window events.jsonl --time ts --window tumbling:1m --allowed-lateness 30s --out out
  tidemark show out
  tidemark replay out`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	cobra.EnableCommandSorting = false
	for _, command := range []*cobra.Command{newWindow(), newShow(), newReplay(), newRun(), newBackfill(), newIncremental(), newSync(), newStatus(), newCompact(), newForget(), newAdvise(), newEstimate(), newInspect(), newDemo()} {
		addConfigFlag(command)
		groupFlagsInHelp(command)
		root.AddCommand(command)
	}
	root.AddCommand(newRunnersTopic())
	return root
}

func version() string {
	built := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		built = info.Main.Version
	}
	return fmt.Sprintf("%s, folder format %d", built, folder.FormatVersion)
}

// execute runs the command line, prints any error, and gives the exit status.
func execute(ctx context.Context, root *cobra.Command) int {
	parsed := false
	root.PersistentPreRun = func(command *cobra.Command, _ []string) {
		parsed = true
		noteRepeats(command, os.Args[1:])
	}
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return statusDone
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) && err.Error() == context.Canceled.Error() {
		err = errors.New("interrupted")
	}
	for line := range strings.Lines(err.Error()) {
		if line = strings.TrimSpace(line); line != "" {
			root.PrintErrln("tidemark:", textfmt.Text(line))
		}
	}
	switch {
	case errors.As(err, new(overLimit)):
		return statusOverLimit
	case !parsed || pipelines.IsUsage(err):
		root.PrintErrf("See '%s --help'.\n", command.CommandPath())
		return statusUsage
	}
	return statusFailed
}
