package shard

// Delay makes it a watch.Delaying.
func (f *shardFn) Delay() (lag, hold int64) { return f.Options.Clock.Lag, f.Options.Clock.Hold }
