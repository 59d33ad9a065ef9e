package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
)

func TestHelpListsEveryFlagOnce(t *testing.T) {
	for _, command := range newRoot().Commands() {
		_, help, _ := strings.Cut(command.UsageString(), " flags:") // The examples have flags too.
		if strings.Contains(help, "tidemark help runners") {
			help += "\n" + usagesOf(flagsOf(command, runnerGroup))
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if n := strings.Count(help, "\n      --"+flag.Name+" "); !flag.Hidden && n != 1 {
				t.Errorf("the help of %s lists --%s %d times; name it in one of flagGroups", command.Name(), flag.Name, n)
			}
		})
	}
}

func TestWindowsHelpGroupsItsFlags(t *testing.T) {
	window, _, err := newRoot().Find([]string{"window"})
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"Main flags:", "Input flags:", "Time flags:", "Window flags:", "Output flags:", "Scheduling flags:", "Live flags:", "Kafka flags:"}
	if diff := cmp.Diff(want, regexp.MustCompile(`(?m)^\w+ flags:$`).FindAllString(window.UsageString(), -1)); diff != "" {
		t.Errorf("the headings (-want +got):\n%s", diff)
	}
}
