package windowing

import "github.com/tidemark-stream/tidemark/eventtime"

// manyWindows is the number of windows for each event from which it pays to share merges among neighbouring windows.
const manyWindows = 32

// SharesMerges reports whether an accumulator that the combiner has made may serve several windows, and so must
// outlast the pane or state that it was first given with.
func (m *Machine[A]) SharesMerges() bool { return m.perEvent >= manyWindows }

// eachValue visits those of some windows that hold events, in order.
func (m *Machine[A]) eachValue(tl *Timeline[A], windows eventtime.Span, visit func(n int64, value A)) {
	if !m.SharesMerges() {
		for n := m.nextFilled(tl, windows.From); n < windows.To; n = m.nextFilled(tl, n+1) {
			visit(n, m.value(tl, n))
		}
		return
	}
	var parts []*part[A]
	filled := eventtime.Span{From: windows.To, To: windows.From}
	for i := tl.firstPartPast(windows.From); !windows.Empty() && i < len(tl.Parts) && tl.Parts[i].Span.To-m.perEvent < windows.To; i++ {
		if p := &tl.Parts[i]; p.Span.From < windows.To {
			parts, filled = append(parts, p), eventtime.Span{From: min(filled.From, p.Span.From), To: p.Span.To}
		}
	}
	if parts != nil {
		m.halve(parts, eventtime.Span{From: max(filled.From, windows.From), To: min(filled.To, windows.To)}, nil, visit)
	}
}

// halve visits windows whose events are those of shared, which may be nil, and of the parts that cover each. It merges
// the parts that cover all the windows once, and hands the others down to each half. So a part is merged a few times
// for each doubling of the ratio, and not once for each window.
func (m *Machine[A]) halve(parts []*part[A], windows eventtime.Span, shared *A, visit func(n int64, value A)) {
	undecided, inherited := 0, shared
	for i, p := range parts {
		switch {
		case p.Span.To <= windows.From || windows.To <= p.Span.From:
		case p.Span.From > windows.From || p.Span.To < windows.To:
			parts[i], parts[undecided] = parts[undecided], p
			undecided++
		default:
			if shared == inherited {
				shared = new(m.combiner.New())
				if inherited != nil {
					*shared = m.combiner.Merge(*shared, *inherited)
				}
			}
			*shared = m.combiner.Merge(*shared, p.Value)
		}
	}
	if undecided > 0 {
		middle := windows.From + (windows.To-windows.From)/2
		m.halve(parts[:undecided], eventtime.Span{From: windows.From, To: middle}, shared, visit)
		m.halve(parts[:undecided], eventtime.Span{From: middle, To: windows.To}, shared, visit)
		return
	}
	for n := windows.From; shared != nil && n < windows.To; n++ {
		visit(n, *shared)
	}
}

// value merges the parts that cover window n. A lone part is not copied.
func (m *Machine[A]) value(tl *Timeline[A], n int64) A {
	var value A
	covering := 0
	for i := tl.firstPartPast(n); i < len(tl.Parts) && tl.Parts[i].Span.To <= n+m.perEvent; i++ {
		p := &tl.Parts[i]
		if p.Span.From > n {
			continue
		}
		switch covering++; covering {
		case 1:
			value = p.Value
		case 2:
			value = m.combiner.Merge(m.combiner.Merge(m.combiner.New(), value), p.Value)
		default:
			value = m.combiner.Merge(value, p.Value)
		}
	}
	return value
}
