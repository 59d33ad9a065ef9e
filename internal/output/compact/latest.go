package compact

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

const (
	// JoinAt is how many small files of one class a live job joins into one.
	JoinAt = 48
	// smallFile is how much larger than all the newer files together one may be, and still be joined with them.
	smallFile = 64 << 10
)

// errOvertaken stops a commit when a replay has come in between, or the same edit has landed already.
var errOvertaken = errors.New("the files are no longer listed")

// Latest joins the latest files of a live folder if there are enough, and commits that. It is for the job, between its commits.
func Latest(ctx context.Context, live folder.Live, summary *folder.Summary, retain time.Duration) error {
	files := due(summary.Files, retain)
	if files == nil {
		return nil
	}
	// A replay must find the files as they were when it began.
	release, err := live.Run.PauseReplays(ctx)
	if errors.Is(err, storage.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer release()
	joined, err := join(ctx, live.Run.WithOwnName(), summary, 0, files)
	if err != nil {
		return err
	}
	var unused []folder.File
	_, err = live.Update(ctx, func(summary *folder.Summary, progress *folder.Progress) error {
		allListed := replace(summary, files, files[len(files)-1], joined)
		if !allListed {
			return errOvertaken
		}
		unused = progress.Retire(files, time.Now())
		return nil
	})
	if errors.Is(err, errOvertaken) {
		unused = append(unused, joined)
	} else if err != nil {
		return err
	}
	_, err = live.Run.RemoveUnlisted(ctx, unused)
	return err
}

// due gives the latest files of one class, in order, if there are enough. Each byte is copied a few times at most, because
// a file is joined only with others that together are as large.
func due(all []folder.File, retain time.Duration) []folder.File {
	var longest group
	latest, ended := map[folder.Class]group{}, map[folder.Class]bool{}
	for _, file := range slices.Backward(all) {
		class := folder.ClassOf(file, retain)
		g := latest[class]
		outweighs := g.files != nil && file.Bytes > g.bytes+smallFile
		if ended[class] || file.Unpublished || outweighs || !g.hasRoomFor(file) {
			ended[class] = true
			continue
		}
		g.add(file)
		latest[class] = g
		if len(g.files) > len(longest.files) {
			longest = g
		}
	}
	// A segment or a record of arrivals has to be made anew, and large ones are few enough as they are.
	halfFull := len(longest.files) > 1 && longest.bytes > fullFile/2 && (!longest.files[0].IsSegment() && !longest.files[0].HoldsArrivals() || len(longest.files) >= JoinAt/2)
	if len(longest.files) < JoinAt && !halfFull {
		return nil
	}
	slices.Reverse(longest.files)
	return longest.files
}
