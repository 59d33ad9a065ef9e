package runner

import (
	"context"
	"sync"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/metrics"
	fnpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/fnexecution_v1"
	"google.golang.org/grpc"
)

// localBundles follows the bundles that Prism gives to workers in this process. Prism by itself can only cut them off, and
// miscounts their metrics.
type localBundles struct {
	mu       sync.Mutex
	running  map[string]bool
	stopping bool
	reported reportedMetrics
}

// bundlesKey finds the localBundles in the context of a job's workers.
type bundlesKey struct{}

func newLocalBundles() *localBundles {
	return &localBundles{running: map[string]bool{}, reported: newReportedMetrics()}
}

// finish lets no more bundles begin, and gives those in hand answerTime to end and be counted.
func (b *localBundles) finish() {
	b.await(answerTime, func() bool {
		b.stopping = true
		return len(b.running) == 0 && len(b.reported.undescribed) == 0
	})
}

// await calls holds with the lock held, until it is true or the time is up.
func (b *localBundles) await(limit time.Duration, holds func() bool) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		b.mu.Lock()
		done := holds()
		b.mu.Unlock()
		if done {
			return
		}
	}
}

// admits reports whether a worker is to get an instruction.
func (b *localBundles) admits(request *fnpb.InstructionRequest) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if request.GetProcessBundle() == nil {
		return true
	}
	if !b.stopping {
		b.running[request.GetInstructionId()] = true
	}
	return !b.stopping
}

func (b *localBundles) note(response *fnpb.InstructionResponse) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.running, response.GetInstructionId())
	b.reported.report(response.GetProcessBundle().GetMonitoringData())
	b.reported.describe(response.GetMonitoringInfos().GetMonitoringInfo())
}

// correct replaces the pipeline's own metrics in those that Prism gives.
func (b *localBundles) correct(fromPrism metrics.Results) metrics.Results {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reported.results(fromPrism.AllMetrics())
}

func (b *localBundles) intercept(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, options...)
	if err != nil || method != "/"+fnpb.BeamFnControl_ServiceDesc.ServiceName+"/Control" {
		return stream, err
	}
	return controlStream{stream, b}, nil
}

// A controlStream brings a worker its instructions, and takes its answers.
type controlStream struct {
	grpc.ClientStream
	bundles *localBundles
}

func (s controlStream) RecvMsg(m any) error {
	for {
		if err := s.ClientStream.RecvMsg(m); err != nil {
			// Beam now closes the channel on which bundles answer, and one that was about to would panic.
			s.bundles.await(unwindTime, func() bool { return len(s.bundles.running) == 0 })
			return err
		}
		if s.bundles.admits(m.(*fnpb.InstructionRequest)) {
			return nil
		}
	}
}

func (s controlStream) SendMsg(m any) error {
	s.bundles.note(m.(*fnpb.InstructionResponse))
	return s.ClientStream.SendMsg(m)
}
