package transforms_test

import (
	"fmt"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/transforms"
)

// An Edit is one version of a page.
type Edit struct {
	Page, Title    string
	Created, Saved time.Time
	Removed        bool
}

func editPage(e Edit) string                { return e.Page }
func editCreated(e Edit) time.Time          { return e.Created }
func editSaved(e Edit) time.Time            { return e.Saved }
func editVersion(e Edit) transforms.Version { return transforms.VersionOf(e.Saved) }
func editRemoved(e Edit) bool               { return e.Removed }

func init() {
	transforms.RegisterJoin[Click, Edit](editPage, editCreated, editSaved, editVersion, editRemoved, printTitle)
}

func printTitle(p transforms.Pair[Click, Edit]) {
	title := "(no match)"
	if p.Right != nil {
		title = p.Right.Title
	}
	fmt.Println(p.Left.Time.Format(time.TimeOnly), p.Left.Page, title)
}

func ExampleLookup() {
	p, s := beam.NewPipelineWithRoot()
	pages := beam.Create(s, Edit{Page: "/home", Title: "Welcome"}) // or kafka.ReadTable, or transforms.Read
	pairs, err := transforms.Lookup(s, beam.CreateList(s, someClicks), pages, clickPage, editPage)
	check(err)
	beam.ParDo0(s, printTitle, pairs) // transforms.Pair[Click, Edit]
	run(p)
	// Unordered output:
	// 10:00:10 /home Welcome
	// 10:00:50 /home Welcome
	// 10:02:00 /shop (no match)
}

var someEdits = []Edit{
	{Page: "/home", Title: "Welcome", Created: at("09:00"), Saved: at("09:00")},
	{Page: "/shop", Title: "Sale", Created: at("09:10"), Saved: at("09:10")},
	{Page: "/home", Title: "Hello", Created: at("09:00"), Saved: at("10:00:30")},
	{Page: "/shop", Removed: true, Saved: at("11:00")},
}

// Each click gets the title that its page had at the time, and then the page's first edit in the minute after it.
func ExampleJoin() {
	for _, reach := range []transforms.Reach{transforms.AsOf(eventtime.Unlimited), transforms.Within(time.Minute)} {
		p, s := beam.NewPipelineWithRoot()
		editRules := transforms.Rules[Edit]{Time: editSaved, Key: editPage}
		out, err := transforms.Join(s, beam.CreateList(s, someClicks), beam.CreateList(s, someEdits), reach, clickRules, editRules)
		check(err)
		beam.ParDo0(s, printTitle, out.Pairs)
		run(p)
	}
	// Unordered output:
	// 10:00:10 /home Welcome
	// 10:00:50 /home Hello
	// 10:02:00 /shop Sale
	// 10:00:10 /home Hello
	// 10:00:50 /home (no match)
	// 10:02:00 /shop (no match)
}

// A page counts once however often it is edited, and not at all once it is removed.
func ExampleVersionOf() {
	p, s := beam.NewPipelineWithRoot()
	out, err := transforms.Aggregate(s, beam.CreateList(s, someEdits), transforms.Rules[Edit]{
		Time: editCreated, Key: editPage, ID: editPage,
		Version: editVersion, // transforms.VersionOf(e.Saved)
		Deleted: editRemoved,
		Windows: eventtime.Tumbling(time.Hour), AllowedLateness: eventtime.Unlimited,
	}, transforms.Count[Edit]{})
	check(err)
	beam.ParDo0(s, printPane, out.Results)
	run(p)
	// Output: 09:00:00 /home 1 on_time
}
