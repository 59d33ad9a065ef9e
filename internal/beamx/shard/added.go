package shard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/outage"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

// A Latecomer is a machine that must know if it has been added to a job that was running.
type Latecomer interface {
	// MissedUntil comes before the first step. Events up to that time may have passed without it.
	MissedUntil(t int64)
}

func (f *shardFn) OnDeploy(d adapt.Deployment)   { f.added = d.Added }
func (f *shardFn) IsAdded() bool                 { return f.added && f.Options.Marks }
func (f *shardFn) JoinAfter(missed adapt.Missed) { f.Missed = &missed }

// noteMissed is for a shard's first block. It waits for the sources, which resume at the same time.
func (s *store) noteMissed() error {
	missed := s.fn.Missed
	if missed == nil {
		return nil
	}
	ctx, until := outage.WithPatience(context.Background(), 2*time.Minute), missed.Until
	for _, path := range missed.Files {
		text, err := outage.Get(ctx, func() ([]byte, error) {
			text, err := storage.ReadFile(ctx, path)
			if errors.Is(err, fs.ErrNotExist) {
				err = outage.Error{Err: err}
			}
			return text, err
		})
		greatest, parseErr := strconv.ParseInt(string(text), 10, 64)
		if err != nil || parseErr != nil {
			return fmt.Errorf("a source hasn't told a new transform where it resumes; all workers must see --state-dir: %w", errors.Join(err, parseErr))
		}
		until = max(until, greatest)
	}
	s.HasMissed, s.MissedUntil = true, until+s.fn.Options.Ahead
	return nil
}
