package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	amazon "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/tidemark-stream/tidemark/internal/base/outage"
)

// An s3Client is AWS's own, with its chain of credentials and its variables.
type s3Client struct {
	*amazon.Client
	anonymous bool
	// regions holds those of the buckets that are in another than the configured one.
	regions sync.Map
	// answered tells a server that is down from an address that is mistyped.
	answered atomic.Bool
}

var sharedS3Client = sync.OnceValues(newS3Client)

func newS3Client() (*s3Client, error) {
	transport := awshttp.NewBuildableClient().WithReadTimeout(time.Minute).WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConnsPerHost, t.DisableCompression = 32, true
	})
	settings, err := LoadAWSConfig(context.Background(), config.WithHTTPClient(transport))
	if err != nil {
		return nil, fmt.Errorf("the AWS settings: %w", err)
	}
	c := new(s3Client)
	// The machine's role is the end of the chain. Without one either, a public bucket can still be read.
	if aws.IsCredentialsProvider(settings.Credentials, (*ec2rolecreds.Provider)(nil)) {
		if _, err := settings.Credentials.Retrieve(context.Background()); err != nil {
			settings.Credentials, c.anonymous = aws.AnonymousCredentials{}, true
		}
	}
	c.Client = amazon.NewFromConfig(settings, func(o *amazon.Options) {
		o.UsePathStyle = o.BaseEndpoint != nil
		// Many other stores refuse the newer checksums. All take Content-MD5, which is enough for Object Lock.
		o.RequestChecksumCalculation, o.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
		o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) { r.RateLimiter, r.MaxBackoff = ratelimit.None, 200*time.Millisecond })
	})
	if endpoint := c.Options().BaseEndpoint; endpoint != nil {
		if parsed, err := url.Parse(*endpoint); err != nil || parsed.Host == "" {
			return nil, errors.New("AWS_ENDPOINT_URL is not a URL like https://HOST:PORT")
		}
	}
	return c, nil
}

var withMD5 = amazon.WithAPIOptions(smithyhttp.AddContentChecksumMiddleware)

// An s3Request is what each call needs: the client, the object, and the option that gives its bucket's region.
type s3Request struct {
	*amazon.Client
	bucket, key *string
	region      func(*amazon.Options)
}

// callS3 makes a call, in the bucket's own region if the answer names another, and with new credentials if they have expired.
func callS3[T any](path string, call func(s3Request) (T, error)) (answer T, err error) {
	c, err := sharedS3Client()
	if err != nil {
		return answer, fmt.Errorf("%s: %w", path, err)
	}
	_, bucket, key := splitObject(path)
	for range 3 {
		known, _ := c.regions.LoadOrStore(bucket, c.Options().Region)
		answer, err = call(s3Request{c.Client, &bucket, &key, func(o *amazon.Options) { o.Region = known.(string) }})
		refusal := s3Response(err)
		if err == nil || refusal.StatusCode != 0 {
			c.answered.Store(true)
		}
		if region := refusal.Header.Get("X-Amz-Bucket-Region"); region != "" && region != known {
			c.regions.Store(bucket, region)
		} else if !c.renewsCredentials(err) {
			break
		}
	}
	return answer, c.explain(path, err)
}

// renewsCredentials has the next request fetch new ones, if the error may be that they have expired and they can be renewed.
func (c *s3Client) renewsCredentials(err error) bool {
	refusal, answered := errors.AsType[smithy.APIError](err)
	cache, cached := c.Options().Credentials.(*aws.CredentialsCache)
	// The answer to a HEAD request has no body, and so only its status.
	if !answered || !cached || !slices.Contains([]string{"ExpiredToken", "TokenRefreshRequired", "BadRequest"}, refusal.ErrorCode()) {
		return false
	}
	if held, err := cache.Retrieve(context.Background()); err != nil || !held.CanExpire {
		return false
	}
	cache.Invalidate()
	return true
}

// An s3Answer is the head of the answer that an error tells of. It is zero if none came.
type s3Answer struct {
	StatusCode int
	Header     http.Header
}

func s3Response(err error) s3Answer {
	if refusal, found := errors.AsType[*smithyhttp.ResponseError](err); found && refusal.Response != nil && refusal.Response.Response != nil {
		return s3Answer{refusal.Response.StatusCode, refusal.Response.Header}
	}
	return s3Answer{}
}

// An s3Error has a shorter text than the client's own.
type s3Error struct {
	text  string
	cause error
}

func (e s3Error) Error() string { return e.text }
func (e s3Error) Unwrap() error { return e.cause }

func (c *s3Client) explain(path string, err error) error {
	if err == nil {
		return nil
	}
	told, code, status := s3Error{path + ": " + err.Error(), err}, "", s3Response(err).StatusCode
	refusal, answered := errors.AsType[smithy.APIError](err)
	if answered {
		code, told.text = refusal.ErrorCode(), fmt.Sprintf("%s: %s (%s)", path, refusal.ErrorMessage(), refusal.ErrorCode())
	} else if broken, found := errors.AsType[*net.OpError](err); found {
		told.text = path + ": " + broken.Error()
	}
	switch mayPass := MayPassAtAWS(err); {
	case isAboutCredentials(err):
		told.text = fmt.Sprintf("%s: no AWS credentials could be had: %v", path, errors.Unwrap(err))
		if mayPass && c.answered.Load() {
			return outage.Error{Err: told}
		}
	case code == "NoSuchKey" || code == "NotFound":
		return fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	case code == "NoSuchBucket":
		told.text = path + ": the bucket doesn't exist"
	case status == http.StatusPreconditionFailed || code == "ConditionalRequestConflict":
		return fmt.Errorf("%s: %w", path, errOvertaken)
	case status == http.StatusForbidden && c.anonymous:
		told.text += "; no AWS credentials were found, so set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
	case errors.Is(err, context.Canceled) || !c.answered.Load():
	case mayPass || status == http.StatusTooManyRequests || code == "OperationAborted" || code == "BadDigest" || !answered && isBroken(err):
		return outage.Error{Err: told}
	}
	return told
}

// isAboutCredentials reports a failure of another service, which was asked for them on the way.
func isAboutCredentials(err error) bool {
	outer, found := errors.AsType[*smithy.OperationError](err)
	return found && errors.As(outer.Err, new(*smithy.OperationError))
}

// isBroken reports a connection that failed before or during the answer.
func isBroken(err error) bool {
	return errors.As(err, new(*smithyhttp.RequestSendError)) || errors.As(err, new(*smithy.DeserializationError))
}
