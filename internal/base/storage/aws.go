package storage

import (
	"context"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"
)

// LoadAWSConfig gives the settings and the chain of credentials that AWS's own tools would use.
func LoadAWSConfig(ctx context.Context, options ...func(*config.LoadOptions) error) (aws.Config, error) {
	return config.LoadDefaultConfig(ctx, append(options,
		config.WithLogger(logging.Nop{}), config.WithDefaultRegion("us-east-1"),
		// By default, a role's credentials are used up to their last instant, and may expire on their way.
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 5 * time.Minute }),
		config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			if client, made := o.Client.(*sts.Client); made {
				o.Client = atNamedEndpoint(client)
			}
		}),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) {
			if client, made := o.Client.(*sts.Client); made {
				o.Client = atNamedEndpoint(client)
			}
		}))...)
}

// atNamedEndpoint applies AWS_ENDPOINT_URL, which the SDK reads only after it has made the client that assumes roles.
// Another store's keys would otherwise be used at Amazon.
func atNamedEndpoint(client *sts.Client) *sts.Client {
	return sts.New(client.Options(), func(o *sts.Options) {
		if named := os.Getenv("AWS_ENDPOINT_URL"); o.BaseEndpoint == nil && named != "" {
			o.BaseEndpoint = &named
		}
	})
}

// MayPassAtAWS reports whether the SDK takes an error for one that a retry may mend.
func MayPassAtAWS(err error) bool {
	return retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}
