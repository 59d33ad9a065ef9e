package nowcast

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

const (
	// mostOrigins and mostKeysTried bound the work of a backtest.
	mostOrigins, mostKeysTried = 64, 24
	// fewestToChoose is the history below which a backtest can't tell methods apart, and the plain one is used.
	fewestToChoose = 16
	// These are the shares of a choice's error below which a later choice replaces it. A few large windows decide
	// between priors, so that takes more evidence.
	betterWeighting, betterPrior = 0.95, 0.9
	// borrowedEvents is how many of a key's own events count as much as the pattern of all keys.
	borrowedEvents = 10
	// fewestInGroup is how many trials it takes to measure the error at some lags.
	fewestInGroup = 16
)

// A trial is an estimate that could have been made earlier, and what has arrived since.
type trial struct {
	view
	key, back, lag int
	// reached is the share that should have arrived by now.
	reached, growth, size float64
}

func (t trial) predicted(p prior) float64 { return t.final(p) * (t.reached - t.share) }

// A model estimates one measure.
type model struct {
	pooled    series
	keys      []series
	horizon   int
	weighting weighting
	prior     prior
	// crossover is the number of missing events above which the error grows in proportion, and not as a square root.
	crossover float64
	// spread is the usual error for each group of lags, and low and high are the interval in units of that.
	spread    [lagGroups]float64
	low, high float64
	// ofKey is how much larger than usual the errors of each key in the backtest are.
	ofKey    map[int]float64
	backtest Backtest
}

const lagGroups = 13

func lagGroup(lag int) int { return bits.Len(uint(lag)) }

func (m *model) patternOf(all ladder, key series, origin int) pattern {
	if len(m.keys) > 1 {
		all = m.weighting.adjust(all, key.values, origin, borrowedEvents*key.size)
	}
	return all.pattern()
}

// try makes the estimates of earlier steps. It keeps those of which most of what was missing should be in by now.
func (m *model) try(w weighting, keys []series, patternOf func(ladder, series, int) pattern) (trials []trial) {
	const fewestBefore = 2
	rows, now := len(keys[0].values), plain.fit(m.pooled.values, 0).pattern()
	// Estimates from much less history than there is now would overstate the error.
	reach := min(rows, max(fewestToChoose, min(len(m.pooled.values)*2/3, m.horizon+mostOrigins*2/3)))
	for origin := 1; origin < reach; origin += (reach / mostOrigins) | 1 {
		all := w.fit(m.pooled.values, origin)
		for _, key := range keys {
			p := patternOf(all, key, origin)
			for _, lag := range lags {
				back := origin + lag
				if lag >= m.horizon || back+fewestBefore >= rows {
					break
				}
				// An estimate can't foresee lags longer than the history that it had.
				until := lags[lastWholeColumn(min(back, len(m.pooled.values)-1-origin))]
				if until <= lag || math.Abs(1-now.at(back, until)) > math.Abs(1-now.at(back, lag))/2 {
					continue
				}
				t := trial{view: key.view(p, back, origin), key: key.number, back: back, lag: lag, reached: p.at(back, until), size: key.size}
				if t.growth = key.values.at(back, until) - t.soFar; t.soFar != 0 || t.usual != 0 || t.growth != 0 {
					trials = append(trials, t)
				}
			}
		}
	}
	return trials
}

// loss adds up errors so that neither the largest key nor the smallest decides.
func loss(trials []trial, p prior) (sum float64) {
	for _, t := range trials {
		sum += math.Abs(t.growth-t.predicted(p)) / t.size / math.Sqrt(1+t.events)
	}
	return sum
}

// best gives the choice with the least loss. A later choice must be clearly better.
func best[T any](choices []T, clearly float64, loss func(T) float64) T {
	chosen, least := choices[0], loss(choices[0])
	for _, choice := range choices[1:] {
		if l := loss(choice); l < clearly*least {
			chosen, least = choice, l
		}
	}
	return chosen
}

// learn chooses the weighting and the prior that would have done best, and measures their errors.
func (m *model) learn(season int, level float64) {
	weightings, priors := []weighting{plain}, []prior{{}}
	if rows := len(m.pooled.values); rows >= fewestToChoose {
		weightings = append(weightings, weighting{0.98, 1}, weighting{0.93, 1}, weighting{0.8, 1}, weighting{0.6, 1})
		priors = []prior{{3, 0.15}, {}, {3, 0}, {20, 0.4}}
		if season > 1 && rows >= 3*season {
			weightings = append(weightings, weighting{1, season}, weighting{1 - 0.15/float64(season), season}, weighting{1 - 0.5/float64(season), season})
		}
	}
	m.weighting = best(weightings, betterWeighting, func(w weighting) float64 {
		trials := m.try(w, []series{m.pooled}, func(all ladder, _ series, _ int) pattern { return all.pattern() })
		return loss(trials, priors[0])
	})
	trials := m.try(m.weighting, m.sampleOfKeys(), m.patternOf)
	m.prior = best(priors, betterPrior, func(p prior) float64 { return loss(trials, p) })
	if m.backtest.Trials = len(trials); len(trials) > 0 {
		m.calibrate(trials, level)
		m.score(trials, level)
	}
}

// sampleOfKeys gives keys of every size.
func (m *model) sampleOfKeys() (sample []series) {
	bySize := slices.SortedStableFunc(slices.Values(m.keys), func(a, b series) int { return cmp.Compare(b.events, a.events) })
	for i := 0; i < len(bySize); i += (len(bySize)-1)/mostKeysTried + 1 {
		sample = append(sample, bySize[i])
	}
	return sample
}

// score fills in the backtest. The intervals for each half of the windows are taken from the other half.
func (m *model) score(trials []trial, level float64) {
	var (
		whole, raw, estimated float64
		// misses has how far outside its interval each trial was that fell outside, in widths of the interval that is to be given.
		misses []float64
	)
	middle := trials[len(trials)/2].back
	for _, newer := range []bool{true, false} {
		other := *m
		if rest := slices.DeleteFunc(slices.Clone(trials), func(t trial) bool { return t.back < middle == newer }); len(rest) > 0 {
			other.calibrate(rest, level)
		}
		m.backtest.Trials = 0
		for _, t := range trials {
			if math.Abs(1-t.share) <= settledWithin {
				continue
			}
			if m.backtest.Trials++; t.back < middle != newer {
				continue
			}
			predicted := t.predicted(m.prior)
			whole, raw, estimated = whole+math.Abs(t.soFar+t.growth), raw+math.Abs(t.growth), estimated+math.Abs(t.growth-predicted)
			low, high := other.interval(predicted, t.size, t.key, t.lag)
			if outside := max(predicted+low-t.growth, t.growth-predicted-high) - 0.5*min(1, t.size); outside > 0 {
				low, high = m.interval(predicted, t.size, t.key, t.lag)
				misses = append(misses, outside/(high-low))
			}
		}
	}
	if whole > 0 {
		m.backtest.RawError, m.backtest.Error, m.backtest.Coverage = raw/whole, estimated/whole, 1-float64(len(misses))/float64(m.backtest.Trials)
		m.widen(misses, level)
	}
}

// widen mends an interval that has missed far more often than its level allows, by as much as would have made it hold.
func (m *model) widen(misses []float64, level float64) {
	const tolerated, mostTimes = 0.1, 4
	if m.backtest.Coverage >= level-tolerated {
		return
	}
	slices.Sort(misses)
	allowed := int((1 - level) * float64(m.backtest.Trials))
	onEachSide := misses[len(misses)-1-allowed]
	if times := 1 + 2*onEachSide; times > mostTimes {
		m.backtest.LeftOut = true
	} else {
		room := onEachSide * (m.high - m.low)
		m.low, m.high, m.backtest.Widened = m.low-room, m.high+room, times
	}
}

// surprise compares what arrived in the last few steps with what the step before each foresaw. It gives the ratio
// and the step of the newest that is far outside the usual, or 1.
func (m *model) surprise() (ratio float64, step int) {
	const recent, fewestSteps, cushion = 3, 8, 5
	t := m.pooled.values
	var logs, expectations [2][]float64 // of the newest window, and of the older ones
	for step := 0; step < mostOrigins && step+4 < len(t) && step < max(fewestToChoose, len(t)*2/3); step++ {
		p := m.weighting.fit(t, step+1).pattern()
		var actual, expected [2]float64
		first := m.pooled.view(p, step, step)
		actual[0], expected[0] = t.at(step, 0), first.usual*first.share
		for lag := 1; step+lag < len(t) && lag <= m.horizon && lags[lag] == lag; lag++ {
			v := m.pooled.view(p, step+lag, step+1)
			actual[1] += t.at(step+lag, lag) - v.soFar
			expected[1] += v.final(prior{20, 0.4}) * (p.at(step+lag, lag) - v.share)
		}
		for i := range logs {
			logs[i], expectations[i] = append(logs[i], math.Log((actual[i]+cushion)/(expected[i]+cushion))), append(expectations[i], expected[i]+cushion)
		}
	}
	for step := 0; step < recent && len(logs[0]) >= recent+fewestSteps; step++ {
		for i := len(logs) - 1; i >= 0; i-- {
			var sizes []float64
			for _, l := range logs[i][recent:] {
				sizes = append(sizes, math.Abs(l))
			}
			slices.Sort(sizes)
			if math.Abs(logs[i][step]) > max(math.Log(1.5), 3*sizes[len(sizes)*4/5], 2*sizes[(len(sizes)-1)*19/20], 4/math.Sqrt(expectations[i][step])) {
				return math.Exp(logs[i][step]), step
			}
		}
	}
	return 1, 0
}
