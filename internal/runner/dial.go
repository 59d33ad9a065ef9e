package runner

import (
	"context"
	"math"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/util/grpcx"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// runnerOption tells a worker which runner it serves.
const runnerOption = "tidemark_runner"

func init() { grpcx.Dial = dialRunner }

// dialRunner connects a worker to its runner.
func dialRunner(ctx context.Context, endpoint string, timeout time.Duration) (*grpc.ClientConn, error) {
	if bundles, local := ctx.Value(bundlesKey{}).(*localBundles); local {
		return dial(endpoint, grpc.WithStreamInterceptor(bundles.intercept))
	}
	if beam.PipelineOptions.Get(runnerOption) == Flink {
		return dial(endpoint, grpc.WithStreamInterceptor(withOutbox))
	}
	return grpcx.DefaultDial(ctx, endpoint, timeout)
}

func dial(endpoint string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+endpoint, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))...)
}
