package transforms

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

// This file says what the state of each transform depends on, so that a job is not resumed by a program that would misread it.

// settings gives those of the rules. DelaysMayChange says that the transform can resume with another lateness.
func (p plan[T]) settings(r Rules[T], delaysMayChange bool) []adapt.Setting {
	settings := append(windowSettings(r.Windows), []adapt.Setting{
		{Name: "the element type", Value: coders.Layout(reflect.TypeFor[T]())},
		{Name: "Rules.Time", Value: r.Time},
		{Name: "Rules.Arrival", Value: r.Arrival},
		{Name: "Rules.Key", Value: r.Key},
		{Name: "Rules.ID", Value: r.ID},
		{Name: "Rules.Version", Value: r.Version},
		{Name: "Rules.Deleted", Value: r.Deleted},
		{Name: "Rules.Shards", Value: cmp.Or(r.Shards, defaultShards)},
		{Name: "Rules.LateRule", Value: cmp.Or(r.LateRule, eventtime.LateByWindow)},
		{Name: "Rules.RunnerWatermark", Value: r.RunnerWatermark},
		{Name: "the time between early panes", Value: r.Trigger.EarlyEvery()},
		{Name: "the count between early panes", Value: r.Trigger.EarlyCount()},
		{Name: "Trigger.Discarding", Value: r.Trigger.Discards()},
		{Name: "Rules.AllowedLateness", Value: r.AllowedLateness, MayChange: delaysMayChange},
		{Name: "the time for corrections", Value: r.Trigger.Corrections()},
		{Name: "Rules.Horizon", Value: cmp.Or(r.Horizon, eventtime.DefaultHorizon)},
		{Name: "Rules.HealFor", Value: r.HealFor, MayChange: true},
		{Name: "Rules.Fill", Value: r.Fill, MayChange: !delaysMayChange},
		{Name: "Rules.WatermarkPerKey", Value: r.WatermarkPerKey, MayChange: !delaysMayChange},
		{Name: "Rules.KeyIdleAfter", Value: r.KeyIdleAfter, MayChange: !delaysMayChange},
	}...)
	if p.keyed() {
		settings = append(settings, adapt.Setting{Name: "the key type", Value: coders.Layout(p.keys.Type.T)})
	}
	return settings
}

func windowSettings(windows eventtime.Windows) []adapt.Setting {
	return []adapt.Setting{{Name: "the windows", Value: windows}, {Name: "the windows' offset", Value: windows.Offset()}}
}

// combineSettings has only a hash of the CombineFn's fields, which may be long or secret.
func combineSettings[A any](fn any, config coders.Config) []adapt.Setting {
	return []adapt.Setting{
		{Name: "the accumulator type", Value: coders.Layout(reflect.TypeFor[A]())},
		{Name: "the CombineFn", Value: reflect.Indirect(reflect.ValueOf(fn)).Type()},
		{Name: "the hash of the CombineFn's fields", Value: fmt.Sprintf("%08x", uint32(xxh3.HashString(config.JSON)))},
	}
}

// declare goes by the Name of the left rules, as a join's metrics do.
func (j *joining[L, R]) declare(s beam.Scope, left Rules[L], right Rules[R]) {
	join := adapt.Transform{Kind: "Join", Name: left.Name, Settings: []adapt.Setting{{Name: "the reach", Value: fmt.Sprintf("%+v", j.program.Reach)}}}
	if j.program.Lookup {
		join = adapt.Transform{Kind: "Lookup"}
	}
	add := func(side string, ends bool, settings []adapt.Setting) {
		for _, setting := range append(settings, adapt.Setting{Name: "being bounded", Value: ends}) {
			setting.Name += " on the " + side
			join.Settings = append(join.Settings, setting)
		}
	}
	add("left", j.program.LeftEnds, j.lefts.settings(left, false))
	add("right", j.program.RightEnds, j.rights.settings(right, false))
	adapt.Declare(s, join)
}
