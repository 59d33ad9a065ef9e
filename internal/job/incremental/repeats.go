package incremental

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// A new file can repeat a known one in ways that the hash of its start doesn't show: it may finish an upload that was
// read under another name, or have the same records in another order. The known file then gives way to it.

// sampleSize is how many records of a chunk are sampled.
const sampleSize = 6

// A sample is the least hashes of some records, in order. Any order of the records gives the same one.
type sample []uint32

func (s *sample) add(hash uint32) {
	if len(*s) == sampleSize && hash >= (*s)[sampleSize-1] {
		return
	}
	at, _ := slices.BinarySearch(*s, hash)
	*s = slices.Insert(*s, at, hash)
	*s = (*s)[:min(len(*s), sampleSize)]
}

// sampled gives the samples of all chunks together.
func (x *index) sampled() (all sample) {
	for i := range x.Chunks {
		all = append(all, x.Chunks[i].Sample...)
	}
	slices.Sort(all)
	return all
}

// A finder collects the sampled records that a file has.
type finder struct {
	sampled sample
	// filter has a bit for each sampled hash, and spares most records the search.
	filter [1 << 14]uint64
	found  map[uint32]bool
}

func (s sample) finder() *finder {
	f := &finder{sampled: s, found: map[uint32]bool{}}
	for _, hash := range s {
		f.filter[hash>>6%uint32(len(f.filter))] |= 1 << (hash & 63)
	}
	return f
}

func (f *finder) look(hash uint32) {
	if f.filter[hash>>6%uint32(len(f.filter))]&(1<<(hash&63)) == 0 {
		return
	}
	if _, found := slices.BinarySearch(f.sampled, hash); found {
		f.found[hash] = true
	}
}

// dropCutOff lets a file that was read while it was cut off inside a record give way to its whole self.
func (x *index) dropCutOff(matches []match, numbers map[string]int) {
	for _, m := range matches {
		for i := range x.Files {
			file := &x.Files[i]
			// One record alone may be the start of another by chance, unless its file has gone. A whole one may be a retry,
			// unless that file also had a temporary form of this one's name.
			cutOff := slices.Contains(m.Completes, file.Last) && (file.Records > 1 || !file.Present)
			renamed := file.Last == m.Opening && m.Records > 1 && !file.Present && strings.Contains(path.Base(file.Path), path.Base(m.Part.Path))
			grown := slices.Contains(m.Completes, file.Last) && file.Path == m.Part.Path && !file.Former
			if grown || file.Path != m.Part.Path && (cutOff || renamed) {
				x.supersede(file, numbers)
			}
		}
	}
}

// supersede takes a file's chunks from it. Those that no other file holds are then dropped.
func (x *index) supersede(file *indexedFile, numbers map[string]int) {
	for _, n := range x.chunksOf(numbers, indexedFile{Last: file.Last}) {
		x.Chunks[n].Superseded = true
	}
	if file.Present {
		file.GaveWay = file.Last
	}
	file.Last, file.Records = "", 0
}

// leaveOutGivenWay empties the matches of files that gave way, and have since been touched, renamed or compressed.
// The same content in the place of other content is a rollback, and is read.
func (x *index) leaveOutGivenWay(matches []match) {
	gaveWay, occupied := map[string]bool{}, map[string]bool{}
	for _, file := range x.Files {
		if file.GaveWay != "" {
			gaveWay[file.GaveWay] = true
		}
		if file.Last != "" {
			occupied[file.Path] = true
		}
	}
	for i, m := range matches {
		if gaveWay[m.Last] && m.New != nil && !occupied[m.Part.Path] {
			matches[i] = match{Part: m.Part, GaveWay: m.Last}
		}
	}
}

// A likeness says that a changed file's new records have most of the sample of a file whose last chunk is Old.
type likeness struct {
	Path, Name, Old string
	// Certain says that they have all of it, and that no record is in it twice. Equal lines may be different events.
	Certain bool
}

func (x *index) findAlike(matches []match, numbers map[string]int) {
	for _, m := range matches {
		for i := 0; i < len(x.Files) && len(m.Sampled) >= leastSharedRecords; i++ {
			var all sample
			for _, n := range x.chunksOf(numbers, x.Files[i]) {
				all = append(all, x.Chunks[n].Sample...)
			}
			size := len(all)
			shared := slices.DeleteFunc(all, func(hash uint32) bool { return !m.Sampled[hash] })
			if x.Files[i].Path != m.Part.Path && len(shared) >= leastSharedRecords && 3*len(shared) >= 2*size {
				slices.Sort(shared)
				x.Alike = append(x.Alike, likeness{m.Part.Path, m.Part.Name, x.Files[i].Last, len(slices.Compact(shared)) == size})
			}
		}
	}
}

// settleAlike lets a file give way to one that has every one of its events, and tells of the other likenesses.
func (p *Plan) settleAlike(ctx context.Context) error {
	x, numbers := &p.Index, p.Index.byID()
	for _, alike := range x.Alike {
		was := slices.IndexFunc(x.Files, func(f indexedFile) bool { return f.Last == alike.Old })
		now := slices.IndexFunc(x.Files, func(f indexedFile) bool { return f.Path == alike.Path && !f.Former })
		if was < 0 || now < 0 || x.Files[was].Undecided || x.Files[was].RepeatedIn != "" {
			continue
		}
		old := x.chunksOf(numbers, x.Files[was])
		lacking, hasIDs, err := p.lackingIn(ctx, old, x.chunksOf(numbers, x.Files[now]))
		if err != nil {
			return err
		}
		oldName, expired := x.Chunks[old[0]].Name, slices.ContainsFunc(old, func(n int) bool { return x.Chunks[n].Expired })
		switch {
		case hasIDs: // The copies are found one by one.
		case alike.Certain && lacking == 0 && !expired && x.Files[was].Joined == nil, p.Replaced == Corrected && !x.Files[was].Present:
			for i := range x.Files {
				if x.Files[i].Last == alike.Old {
					x.supersede(&x.Files[i], numbers)
				}
			}
			p.Report.Superseded = append(p.Report.Superseded, [2]string{oldName, alike.Name})
		default:
			p.warn([]string{fmt.Sprintf("%s has many of the same records as %s, and both count. If they are the same events, "+
				"only --id tells them apart; a file that is to replace another must have its name.", alike.Name, oldName)})
		}
	}
	x.Alike = nil
	return nil
}

// lackingIn counts the events of some chunks that others don't have, by their time, key and values.
func (p *Plan) lackingIn(ctx context.Context, chunks, others []int) (lacking int64, hasIDs bool, err error) {
	counts := map[uint64]int32{}
	count := func(chunks []int, by int32) {
		for i := 0; i < len(chunks) && err == nil; i++ {
			err = p.Job.visit(ctx, &p.Index.Chunks[chunks[i]], func(_ int, r *row, keyHash uint64, _ status) error {
				identity := xxh3.HashSeed(r.values, keyHash+uint64(r.Time))
				if r.present {
					identity = r.recordHash()
				}
				if left := counts[identity] + by; left >= 0 {
					counts[identity], lacking = left, lacking+int64(by)
				}
				hasIDs = hasIDs || r.id.Hi != 0
				return nil
			})
		}
	}
	count(chunks, 1)
	count(others, -1)
	return lacking, hasIDs, err
}
