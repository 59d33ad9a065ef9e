package folder

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
)

// A Cause is a file or a join's input that a run has found new, changed or gone, with the event times that it reaches.
type Cause struct {
	Name string `json:"name"`
	From int64  `json:"from_ms"`
	To   int64  `json:"to_ms"`
}

// A run lists at most mostCauses, and a pane names at most namedCauses.
const mostCauses, namedCauses = 200, 3

// Causes gives the text for a [File]. It joins those of one name.
func Causes(all []Cause) string {
	var joined []Cause
	for _, c := range all {
		at := slices.IndexFunc(joined, func(other Cause) bool { return other.Name == c.Name })
		if at < 0 && len(joined) < mostCauses {
			joined = append(joined, c)
			continue
		}
		if at < 0 {
			at = mostCauses - 1
			joined[at].Name = "other files"
		}
		joined[at].From, joined[at].To = min(joined[at].From, c.From), max(joined[at].To, c.To)
	}
	if joined == nil {
		return ""
	}
	text, _ := json.Marshal(joined) // It has only plain fields.
	return string(text)
}

// A CauseReader names the causes of one pane after another.
type CauseReader struct {
	text   string
	causes []Cause
	// named is the answer for a window.
	window eventtime.Window
	named  string
}

// Of names those of a file's causes that reach a window. If none does, as for a filled one, it names them all.
func (r *CauseReader) Of(file *File, window eventtime.Window) string {
	if file.Causes == "" {
		return ""
	}
	if file.Causes != r.text {
		r.text, r.causes = file.Causes, nil
		_ = json.Unmarshal([]byte(r.text), &r.causes) // The summary has a checksum.
	} else if window == r.window {
		return r.named
	}
	var reaching, all []string
	for _, c := range r.causes {
		all = append(all, c.Name)
		if c.From < max(window.End, window.Start+1) && window.Start <= c.To {
			reaching = append(reaching, c.Name)
		}
	}
	if reaching == nil {
		reaching = all
	}
	r.window, r.named = window, strings.Join(reaching[:min(len(reaching), namedCauses)], ", ")
	if len(reaching) > namedCauses {
		r.named += fmt.Sprintf(" and %d more", len(reaching)-namedCauses)
	}
	return r.named
}
