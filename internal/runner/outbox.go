package runner

import (
	"context"
	"sync"

	fnpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/fnexecution_v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

func withOutbox(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, options...)
	if err != nil || method != "/"+fnpb.BeamFnData_ServiceDesc.ServiceName+"/Data" {
		return stream, err
	}
	return &outbox{ClientStream: stream}, nil
}

// An outbox takes a worker's output without ever making it wait.
//
// Beam's Flink runner takes 100 messages of a bundle, and reads no more until the bundle has ended. Beam Go sends one for each
// timer and for each 4 MB, so a bundle with more would never end. What waits here would otherwise wait in the runner's memory.
type outbox struct {
	grpc.ClientStream

	mu      sync.Mutex
	waiting []*fnpb.Elements
	sending bool
	err     error
}

func (o *outbox) SendMsg(m any) error {
	message := proto.CloneOf(m.(*fnpb.Elements)) // Beam fills its buffer again.
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err != nil {
		return o.err
	}
	if n := len(o.waiting); n > 0 && timersOf(message) != "" && timersOf(message) == timersOf(o.waiting[n-1]) {
		o.waiting[n-1].Timers = append(o.waiting[n-1].Timers, message.GetTimers()...)
		return nil
	}
	o.waiting = append(o.waiting, message)
	if !o.sending {
		o.sending = true
		go o.send()
	}
	return nil
}

// timersOf gives the bundle of a message that has timers, and else "".
func timersOf(message *fnpb.Elements) string {
	if timers := message.GetTimers(); len(timers) > 0 {
		return timers[0].GetInstructionId()
	}
	return ""
}

func (o *outbox) send() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.waiting) > 0 && o.err == nil {
		message := o.waiting[0]
		o.waiting[0], o.waiting = nil, o.waiting[1:]
		o.mu.Unlock()
		err := o.ClientStream.SendMsg(message)
		o.mu.Lock()
		o.err = err
	}
	o.sending = false
}
