package recompute

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/reconcile"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Alive is a live job's part. The job's windows can only gain events, so once one is stale, its panes are dropped as they are
// committed, and in the same commit the window is computed from the store. That is outside the job's stages, so it need not be
// repeatable.
//
// Sessions are left to a replay, since their bounds too would differ from the job's.
type Alive struct {
	store.Grid
	Run folder.Run
	// Early is how often an open window may give a pane, or 0 for never.
	Early time.Duration

	// Panes that can wait do so until restedAt, and early ones until earlyAt too.
	restedAt, earlyAt time.Time
	tables            []store.Loaded
}

// restPerWork keeps the panes that can wait to a fifth of the job's time.
const restPerWork = 4

// A Commit is what the job is about to commit.
type Commit struct {
	Watermark, DeadBefore int64
	// Greatest is the greatest event time, in a job with a fill.
	Greatest settings.Instant
	// Released and Tables, which is by join, are as the batch had them.
	Released settings.Instant
	Tables   []string
	// Stale has event times.
	Stale windowing.Spans

	// Prepare changes these: the files, how many more rows there are for them, and the notes.
	Files, unused []folder.File
	Rows          int64
	Warnings      []string

	// The store gains stale and recomputed, and loses done unless another replay has marked windows meanwhile.
	stale, recomputed, done windowing.Spans
	replays                 int64
	// resume is set while replays wait for the commit.
	resume func()
}

// Owes reports whether a commit with no batch would give a pane.
func (a *Alive) Owes(progress folder.Progress) bool {
	if a.Sessions() {
		return false
	}
	due := eventtime.Span{From: a.Dead(progress).To, To: store.Everything.To}
	if a.Early == 0 && !a.Grouped() {
		due.To = a.FirstEndingAfter(progress.Watermark.Or(eventtime.EarliestTime))
	}
	return store.Overlaps(progress.Store.Stale, due)
}

// Prepare gives a commit the panes of its stale windows. Unless it fails, Finish must follow once that is made, or has failed.
func (a *Alive) Prepare(ctx context.Context, c *Commit) error {
	f, err := a.open(ctx, c)
	switch {
	case err != nil:
		return err
	case a.Sessions():
		return a.recheckReopened(ctx, c, f.Progress.Store.EverDead)
	case a.Grouped() && a.reopens(c, f):
		if c.resume, err = a.waitForReplay(ctx); err != nil {
			return err
		}
		f, err = a.open(ctx, c)
	}
	if err == nil {
		err = a.recompute(ctx, c, f)
	}
	if err != nil {
		return errors.Join(err, a.Finish(ctx, c))
	}
	return nil
}

// Finish lets replays go on, and removes the files that Prepare has taken out.
func (a *Alive) Finish(ctx context.Context, c *Commit) (err error) {
	if c.resume != nil {
		c.resume()
	}
	for _, file := range c.unused {
		err = errors.Join(err, storage.RemoveAll(ctx, storage.Join(a.Run.Dir, file.Path)))
	}
	return err
}

// open gives the folder with the commit's tables.
func (a *Alive) open(ctx context.Context, c *Commit) (*Folder, error) {
	summary, err := folder.Load(ctx, a.Run.Dir)
	if err != nil {
		return nil, err
	}
	f := &Folder{Grid: a.Grid, Run: a.Run, Summary: summary, provisional: true, segments: map[string]*store.Segment{}}
	if f.Progress, err = folder.ProgressOf(summary); err != nil {
		return nil, err
	} else if f.Progress.Store == nil {
		return nil, errors.New("another command has replaced the output in " + a.Run.Dir)
	}
	c.noteBatch(f.Progress.Store)
	c.replays = f.Progress.Store.Replays
	return f, nil
}

func (c *Commit) noteBatch(s *folder.Store) {
	s.Released = c.Released
	for i, path := range c.Tables {
		s.Sides[i].Table = path
	}
}

// recheckReopened leaves to a replay the times at which a session has grown back among those that one may have made.
func (a *Alive) recheckReopened(ctx context.Context, c *Commit, everDead settings.Instant) error {
	var pending store.Pending
	for _, file := range c.Files {
		if file.In(folder.Results) && everDead.Known && file.From.Millis < everDead.Millis {
			pending.AddChange(store.Change{Kind: store.OfTimes, Times: eventtime.Window{Start: file.From.Millis, End: everDead.Millis}})
		}
	}
	written, err := pending.Flush(ctx, a.Run, a.Plan, 0)
	c.Files = append(c.Files, written...)
	return err
}

// reopened gives the windows that a replay may have had. A key with a watermark of its own can still bring events for those.
func (a *Alive) reopened(s *folder.Store) eventtime.Span {
	if !a.Grouped() {
		return eventtime.Span{}
	}
	return eventtime.Span{From: store.Everything.From, To: a.FirstEndingAfter(s.EverDead.Or(eventtime.EarliestTime))}
}

func (a *Alive) reopens(c *Commit, f *Folder) bool {
	reopened := a.reopened(f.Progress.Store)
	return store.Overlaps(a.staleFor(c, f), reopened) || slices.ContainsFunc(c.Files, func(file folder.File) bool {
		return file.In(folder.Results) && a.FirstEndingAfter(file.From.Millis) < reopened.To
	})
}

func (a *Alive) waitForReplay(ctx context.Context) (release func(), err error) {
	for ; ; time.Sleep(30 * time.Millisecond) {
		if release, err = a.Run.PauseReplays(ctx); !errors.Is(err, storage.ErrLocked) || ctx.Err() != nil {
			return release, err
		}
	}
}

// staleFor gives the stale windows that are the job's to compute.
func (a *Alive) staleFor(c *Commit, f *Folder) windowing.Spans {
	alive := eventtime.Span{From: a.Dead(f.Progress).To, To: store.Everything.To}
	marked := a.OfAll(c.Stale)
	if !a.Grouped() {
		marked = store.Within(marked, alive)
	}
	return store.Union(store.Within(f.Progress.Store.Stale, alive), marked)
}

func (a *Alive) recompute(ctx context.Context, c *Commit, f *Folder) error {
	state := f.Progress.Store
	c.stale = a.staleFor(c, f)
	c.recomputed = store.Union(state.Recomputed, c.stale, windowing.Spans{a.reopened(state)})
	if len(c.recomputed) == 0 {
		return nil
	}
	dropped, err := a.dropPanes(ctx, c, f)
	if err != nil {
		return err
	}
	c.stale = store.Union(c.stale, dropped.windows)
	c.done = a.due(c, f, dropped)
	windows := store.Within(c.done, a.computable(c, f))
	if len(windows) == 0 {
		return nil
	}
	started := time.Now()
	f.Summary.Files = append(f.Summary.Files, c.Files...)
	panes := panes{Alive: a, commit: c, dropped: dropped, wasOpen: a.FirstEndingAfter(f.Progress.Watermark.Or(eventtime.EarliestTime))}
	panes.Reconciler = reconcile.New(a.Plan, reconcile.Policy{Unlisted: true})
	panes.Results = a.Run.WithOwnName().Create(ctx, folder.Results, 0)
	defer panes.Results.Discard()
	if err := f.Compare(ctx, windows, panes.compare); err != nil {
		return err
	}
	written, err := folder.Close(panes.Results)
	c.Files, c.Rows, c.Warnings = append(c.Files, written...), c.Rows+panes.Outcome().Added, f.Warnings
	a.restedAt, a.tables = time.Now().Add(restPerWork*time.Since(started)), f.tables
	return err
}

// due gives the windows to compute now: those that close or die, and the other stale ones if the job has time for them.
func (a *Alive) due(c *Commit, f *Folder, dropped droppedPanes) windowing.Spans {
	open := a.FirstEndingAfter(c.Watermark)
	closing := eventtime.Span{From: a.FirstEndingAfter(f.Progress.Watermark.Or(eventtime.EarliestTime)), To: open}
	dead := eventtime.Span{From: store.Everything.From, To: a.FirstEndingAfter(c.DeadBefore)}
	if a.Grouped() { // A key that only a match has brought gets its row once the window is dead for all.
		closing, open = eventtime.Span{From: a.Dead(f.Progress).To, To: dead.To}, store.Everything.To
	}
	due := store.Union(store.Within(c.recomputed, closing), store.Within(c.stale, dead), store.Within(c.stale, a.reopened(f.Progress.Store)), dropped.closed)
	if a.Rules.Fill == eventtime.Unlimited && len(due) > 0 { // A window has its keys from the one before.
		due = store.Union(due, store.Within(c.stale, eventtime.Span{From: store.Everything.From, To: due[len(due)-1].To}))
	}
	now := time.Now()
	switch {
	case now.Before(a.restedAt):
		return due
	case a.Early > 0 && (dropped.early || now.After(a.earlyAt)):
		a.earlyAt = now.Add(a.Early)
		return store.Union(due, c.stale)
	}
	return store.Union(due, store.Within(c.stale, eventtime.Span{From: store.Everything.From, To: open}))
}

// computable leaves out the windows after all events, which only a fill marks, until they close. With a watermark for each
// key it also leaves out those that retention has let go.
func (a *Alive) computable(c *Commit, f *Folder) eventtime.Span {
	windows := store.Everything
	if a.Grouped() {
		windows.From = min(a.Healable(f.Summary, f.Progress).From, a.Dead(f.Progress).To)
	}
	if a.Fills() {
		greatest := max(c.Greatest.Or(eventtime.EarliestTime), f.Summary.FilledUntil.Or(eventtime.EarliestTime))
		windows.To = a.Rules.Windows.Of(greatest).To
	}
	if a.Fills() && c.Watermark != eventtime.EndOfTime {
		windows.To = max(windows.To, a.FirstEndingAfter(c.Watermark))
	}
	return windows
}

// Record brings the store up to date with the commit, whose DeadBefore the progress has already.
func (a *Alive) Record(c *Commit, progress *folder.Progress) {
	s := progress.Store
	c.noteBatch(s)
	if progress.DeadBefore.Known {
		s.EverDead = settings.At(max(progress.DeadBefore.Millis, s.EverDead.Or(eventtime.EarliestTime)))
	}
	if s.Replays == c.replays {
		s.Stale = store.Without(s.Stale, c.done)
	}
	s.Stale = store.Coarsen(store.Union(s.Stale, store.Without(c.stale, c.done)))
	s.Recomputed = store.Coarsen(store.Within(c.recomputed, eventtime.Span{From: a.Dead(*progress).To, To: store.Everything.To}))
}
