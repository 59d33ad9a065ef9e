package blocks

import (
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/util/reflectx"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
)

// A Restamping says how a source's elements become others, whose stamps follow a time of their own.
type Restamping struct {
	// Mappings are applied in turn, and give elements of this Type.
	Mappings []Mapping
	Type     beam.EncodedType
	// Timing is a *[Timing] of that type, and TimeName the name of its Time.
	Timing   coders.Config
	TimeName string
}

// NewRestamping has no mappings. The timing is of a registered type.
func NewRestamping(of reflect.Type, timing Dater, timeName string) Restamping {
	config, _ := coders.Configure(timing)
	return Restamping{Type: beam.EncodedType{T: of}, Timing: config, TimeName: timeName}
}

// A Mapping names a function of one element. That gives one element, or a slice of them if it is Flat.
type Mapping struct {
	Function string
	Flat     bool
}

// A Restamper follows a Restamping. It is for one goroutine.
type Restamper interface {
	// Restamp gives the elements that come of one, each with its timestamp, and with the stamp but for its Time.
	// They move their partition's greatest event time to reach, if any counts.
	Restamp(element any, timestamp int64, stamp eventtime.Stamp, give func(timestamp int64, element any)) (reach int64, counts bool)
}

var newRestamper func(Restamping) (Restamper, error)

// RegisterRestamper is called by package transforms, which alone knows where its types keep a stamp.
func RegisterRestamper(open func(Restamping) (Restamper, error)) { newRestamper = open }

// Open gives a restamper.
func (r Restamping) Open() (Restamper, error) { return newRestamper(r) }

// TimeName gives the name of a Rules.Time, or "" for nil.
func TimeName(timeOf any) string {
	if reflect.ValueOf(timeOf).IsNil() {
		return ""
	}
	return reflectx.FunctionName(timeOf)
}
