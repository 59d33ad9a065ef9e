package unbounded

import (
	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

// A Declaring is a [Feed] that says what its positions depend on. All the steps in the scope that it is read in are then its own.
type Declaring interface{ Declaration() adapt.Transform }

func declare(s beam.Scope, feed *coders.Config, parts int) {
	if _, declares := declaring(*feed); !declares {
		return
	}
	adapt.DeclareLater(s, func() adapt.Transform {
		final, _ := declaring(*feed)
		source := final.Declaration()
		source.Settings = append(source.Settings, adapt.Setting{Name: "the number of readers", Value: parts})
		return source
	})
}

func declaring(config coders.Config) (_ Declaring, is bool) {
	feed, _ := coders.Build[Feed](config) // A worker reports one that can't be built.
	declaring, is := feed.(Declaring)
	return declaring, is
}
