package delivery_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/tidemark-stream/tidemark/testing/internal/cli"
	"github.com/tidemark-stream/tidemark/testing/internal/servers"
)

// answering gives the server behind a proxy that may change each answer, or drop it by giving an error.
func answering(t *testing.T, server servers.MinIO, change func(*http.Response) error) servers.MinIO {
	target, err := url.Parse(server.URL)
	check(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ModifyResponse = change
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy := httptest.NewServer(forward)
	t.Cleanup(proxy.Close)
	server.URL = proxy.URL
	return server
}

func putObject(t *testing.T, server servers.MinIO, name, text string) {
	_, err := server.PutObject(t.Context(), server.Bucket, name, strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{})
	check(t, err)
}

// A running is a command that goes on beside the test.
type running struct {
	t       *testing.T
	command *exec.Cmd
	ended   chan struct{}
	mutex   sync.Mutex
	stderr  bytes.Buffer
}

func start(t *testing.T, environment []string, args ...string) *running {
	r := &running{t: t, command: cli.Command(t, args...), ended: make(chan struct{})}
	r.command.Env, r.command.Stderr = environment, r
	check(t, r.command.Start())
	go func() {
		defer close(r.ended)
		_ = r.command.Wait()
	}()
	t.Cleanup(func() { <-r.ended })
	return r
}

func (r *running) Write(text []byte) (int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.stderr.Write(text)
}

func (r *running) said() string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.stderr.String()
}

// until waits for a condition, and fails if the command ends first.
func (r *running) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.After(90 * time.Second); !holds(); { // It ends only tests that fail.
		select {
		case <-deadline:
			r.t.Fatalf("still waiting for %s:\n%s", what, r.said())
		case <-r.ended:
			r.t.Fatalf("the command ended before %s:\n%s", what, r.said())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (r *running) result() cli.Result {
	<-r.ended
	return cli.Result{Stderr: r.said(), Status: r.command.ProcessState.ExitCode()}
}

func (r *running) stop() {
	r.t.Helper()
	check(r.t, r.command.Process.Signal(os.Interrupt))
	fails(r.t, r.result(), 0)
}

const (
	dailyJob = "window % --out % --time ts --window day --allowed-lateness 0 --key user"
	oneEvent = `{"ts":"2024-01-01","user":"ann"}` + "\n"
)

func hasRead(t *testing.T, server servers.MinIO, records int) func() bool {
	return func() bool {
		object, err := server.GetObject(t.Context(), server.Bucket, "out/summary.json", minio.GetObjectOptions{})
		check(t, err)
		defer func() { _ = object.Close() }()
		text, _ := io.ReadAll(object) // There is none at first.
		return bytes.Contains(text, fmt.Appendf(nil, `"read": %d,`, records))
	}
}

func TestS3AWriteThatLandsWithoutItsAnswer(t *testing.T) {
	t.Parallel()
	server, input := servers.StartMinIO(t), cli.WriteFile(t, "app.log", oneEvent)
	var lockWrites atomic.Int32
	lossy := answering(t, server, func(answer *http.Response) error {
		r := answer.Request
		if answer.StatusCode != http.StatusOK || r.Method != http.MethodPut || r.Header.Get("If-Match")+r.Header.Get("If-None-Match") == "" {
			return nil
		} else if !strings.HasSuffix(r.URL.Path, "/journal/lock") && strings.HasSuffix(r.URL.Path, "lock") && lockWrites.Add(1) > 2 || strings.HasSuffix(r.URL.Path, "/journal/lock") {
			return nil
		}
		return io.EOF
	})
	job := start(t, lossy.Env(), line(dailyJob+" --follow", input, "s3://events/out")...)
	job.until("the first commit", hasRead(t, server, 1))
	job.until("a renewal after one whose answer was lost", func() bool { return lockWrites.Load() > 2 })
	fails(t, onS3(t, server, line(dailyJob+" --overwrite", input, "s3://events/out")...), 1, "locked")
	job.stop()
	fails(t, onS3(t, lossy, line(dailyJob, input, "s3://events/file")...), 0, "Read 1 record")
}

func TestS3TheServersClockIsNotOurs(t *testing.T) {
	t.Parallel()
	server, input := servers.StartMinIO(t), cli.WriteFile(t, "app.log", oneEvent)
	skewed := func(by, lockBy time.Duration) servers.MinIO {
		return answering(t, server, func(answer *http.Response) error {
			for _, name := range line("Date Last-Modified") {
				if at, err := http.ParseTime(answer.Header.Get(name)); err == nil {
					if name == "Last-Modified" && strings.HasSuffix(answer.Request.URL.Path, "lock") {
						at = at.Add(lockBy)
					}
					answer.Header.Set(name, at.Add(by).Format(http.TimeFormat))
				}
			}
			return nil
		})
	}
	job := start(t, server.Env(), line(dailyJob+" --follow", input, "s3://events/out")...)
	job.until("the first commit", hasRead(t, server, 1))
	fails(t, onS3(t, skewed(-40*time.Second, 0), "compact", "s3://events/out"), 1, "locked")

	// A lock that is a minute old by a clock that is ahead of ours is free.
	check(t, job.command.Process.Kill())
	job.result()
	fails(t, onS3(t, skewed(2*time.Minute, -time.Minute), "compact", "s3://events/out"), 0)
}

func TestS3ARunThatHasLostItsLockCommitsNothing(t *testing.T) {
	t.Parallel()
	server, input := servers.StartMinIO(t), cli.WriteFile(t, "events.jsonl", oneEvent)
	var (
		taken   sync.Once
		isTaken atomic.Bool
		seenAt  atomic.Pointer[time.Time]
	)
	// The commit is throttled until the run has had the chance to find that its lock is another's.
	slow := through(t, server, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "lock") && isTaken.Load() {
			seenAt.CompareAndSwap(nil, new(time.Now()))
		}
		hasSeen := seenAt.Load() != nil && time.Since(*seenAt.Load()) > 5*time.Second // The answer takes a moment to reach it.
		if r.Method != http.MethodPut || !strings.HasSuffix(r.URL.Path, "/summary.json") || hasSeen {
			return false
		}
		taken.Do(func() {
			for object := range server.ListObjectsIter(t.Context(), server.Bucket, minio.ListObjectsOptions{Prefix: "out/", Recursive: true}) {
				if strings.HasSuffix(object.Key, "lock") {
					putObject(t, server, object.Key, "another's")
				}
			}
			isTaken.Store(true)
		})
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	fails(t, onS3(t, slow, line(dailyJob, input, "s3://events/out")...), 1, "another command took the lock")
	if hasRead(t, server, 1)() {
		t.Error("the summary was written")
	}
}

func rowsOf(user string) string {
	return strings.Repeat(fmt.Sprintf(`{"ts":"2024-01-01","user":%q,"pad":"%0500d"}`+"\n", user, 0), 40_000)
}

func TestS3AnObjectThatIsReplacedIsNotMixed(t *testing.T) {
	t.Parallel()
	server := servers.StartMinIO(t)
	putObject(t, server, "in.jsonl", rowsOf("old"))
	var once sync.Once
	replacing := through(t, server, func(_ http.ResponseWriter, r *http.Request) bool {
		if from := r.Header.Get("Range"); strings.HasSuffix(r.URL.Path, "in.jsonl") && from != "" && !strings.HasPrefix(from, "bytes=0-") {
			once.Do(func() { putObject(t, server, "in.jsonl", rowsOf("new")) })
		}
		return false
	})
	fails(t, onS3(t, replacing, line(dailyJob, "s3://events/in.jsonl", newOut(t))...), 1, "s3://events/in.jsonl: the file was replaced")
}

type brokenBody struct {
	io.Reader
	io.Closer
}

func TestS3ADownloadThatBreaksGoesOn(t *testing.T) {
	t.Parallel()
	server, out := servers.StartMinIO(t), newOut(t)
	putObject(t, server, "in.jsonl", rowsOf("ann"))
	breaking := answering(t, server, func(answer *http.Response) error {
		answer.Body = brokenBody{io.LimitReader(answer.Body, 1_000_003), answer.Body}
		return nil
	})
	fails(t, onS3(t, breaking, line(dailyJob, "s3://events/in.jsonl", out)...), 0)
	same(t, "the events", 40_000, cli.Int(t, cli.Summary(t, out), "on_time"))
}

func TestS3ALiveJobWaitsOutThrottlingAndSaysSo(t *testing.T) {
	t.Parallel()
	server, input := servers.StartMinIO(t), cli.WriteFile(t, "app.log", oneEvent)
	var (
		throttled atomic.Bool
		refused   sync.Map
		most      atomic.Int32
	)
	proxy := through(t, server, func(w http.ResponseWriter, r *http.Request) bool {
		if !throttled.Load() {
			return false
		}
		if count, _ := refused.LoadOrStore(r.URL.Path, new(atomic.Int32)); !strings.HasSuffix(r.URL.Path, "summary.json") {
			most.Store(max(most.Load(), count.(*atomic.Int32).Add(1)))
		}
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(w, "<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>")
		return true
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, listener.Close())
	health := func(text string) func() bool {
		return func() bool {
			answer, err := http.Get("http://" + listener.Addr().String() + "/healthz")
			if err != nil {
				return false
			}
			defer func() { _ = answer.Body.Close() }()
			body, _ := io.ReadAll(answer.Body)
			return strings.Contains(fmt.Sprint(answer.StatusCode, " ", string(body)), text)
		}
	}
	job := start(t, proxy.Env(), line(dailyJob+" --follow --metrics %", input, "s3://events/out", listener.Addr().String())...)
	job.until("the first commit", hasRead(t, server, 1))
	throttled.Store(true)
	check(t, os.WriteFile(input, []byte(oneEvent+oneEvent), 0o666))
	job.until("more refusals than a client makes attempts", func() bool { return most.Load() > 33 })
	job.until("the health check's alarm", health("503 connecting to s3://events/out"))
	job.until("the status line's note", func() bool { return strings.Contains(job.said(), "(SlowDown)") })
	throttled.Store(false)
	job.until("the second commit", hasRead(t, server, 2))
	job.until("health", health("200 ok"))
	job.stop()
}

func TestS3AProfileWithARoleAndABucketWithObjectLock(t *testing.T) {
	t.Parallel()
	server, input := servers.StartMinIO(t), cli.WriteFile(t, "events.jsonl", rowsOf("ann"))
	const roleKey = "tidemark-test" // MinIO's own stands for the role's, and the profile's source has one that it refuses.
	strict := through(t, server, func(w http.ResponseWriter, r *http.Request) bool {
		checksum := r.Header.Get("Content-Md5") + r.Header.Get("X-Amz-Sdk-Checksum-Algorithm")
		switch {
		case r.URL.Path == "/" && r.FormValue("Action") == "AssumeRole" && strings.Contains(r.Header.Get("Authorization"), "Credential=source/"):
			_, _ = fmt.Fprintf(w, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%[1]s</SecretAccessKey>"+
				"<SessionToken></SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>", roleKey)
		case r.Method == http.MethodConnect:
			t.Errorf("a request was meant for %s", r.Host)
			w.WriteHeader(http.StatusForbidden)
		case r.Method == http.MethodPut && checksum == "":
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, "<Error><Code>InvalidRequest</Code><Message>Object Lock needs a checksum.</Message></Error>")
		default:
			return false
		}
		return true
	})
	profiles := cli.WriteFile(t, "config", "[profile source]\naws_access_key_id=source\naws_secret_access_key=source\n"+
		"[profile job]\nrole_arn=arn:aws:iam::123456789012:role/job\nsource_profile=source\nregion=us-east-1\n")
	command := cli.Command(t, line(dailyJob, input, "s3://events/out")...)
	// With the proxy, a request that ignores the endpoint still stays on loopback.
	bare := []string{"AWS_ENDPOINT_URL=" + strict.URL, "HTTPS_PROXY=" + strict.URL, "AWS_EC2_METADATA_DISABLED=true", "HOME=" + t.TempDir()}
	command.Env = append([]string{"AWS_CONFIG_FILE=" + profiles, "AWS_PROFILE=job"}, bare...)
	fails(t, cli.Finish(t, command), 0, "Read 40,000 records")

	command = cli.Command(t, "show", "s3://events/out")
	command.Env = bare
	fails(t, cli.Finish(t, command), 1, "no AWS credentials were found")
}

func TestS3CredentialsAreRenewedBeforeAndWhenTheyExpire(t *testing.T) {
	t.Parallel()
	server, input := servers.StartMinIO(t), cli.WriteFile(t, "events.jsonl", rowsOf("ann"))
	profiles := cli.WriteFile(t, "config", "[profile source]\naws_access_key_id=source\naws_secret_access_key=source\n"+
		"[profile job]\nrole_arn=arn:aws:iam::123456789012:role/job\nsource_profile=source\nregion=us-east-1\n")
	// The role's first credentials either say that they expire soon, or are refused as expired though they don't.
	for firstKey, life := range map[string]time.Duration{"tidemark-test": time.Minute, "stale": time.Hour} {
		var logins atomic.Int32
		proxy := through(t, server, func(w http.ResponseWriter, r *http.Request) bool {
			switch {
			case r.URL.Path == "/" && r.FormValue("Action") == "AssumeRole":
				key, until := "tidemark-test", time.Now().Add(time.Hour)
				if logins.Add(1) == 1 {
					key, until = firstKey, time.Now().Add(life)
				}
				_, _ = fmt.Fprintf(w, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%[1]s</SecretAccessKey>"+
					"<SessionToken></SessionToken><Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>", key, until.UTC().Format(time.RFC3339))
			case strings.Contains(r.Header.Get("Authorization"), "Credential=stale/"):
				w.WriteHeader(http.StatusBadRequest)
				_, _ = io.WriteString(w, "<Error><Code>ExpiredToken</Code><Message>The provided token has expired.</Message></Error>")
			default:
				return false
			}
			return true
		})
		command := cli.Command(t, line(dailyJob, input, "s3://events/"+firstKey)...)
		command.Env = []string{
			"AWS_CONFIG_FILE=" + profiles, "AWS_PROFILE=job", "AWS_ENDPOINT_URL=" + proxy.URL, "HTTPS_PROXY=" + proxy.URL, "AWS_EC2_METADATA_DISABLED=true", "HOME=" + t.TempDir(),
		}
		fails(t, cli.Finish(t, command), 0, "Read 40,000 records")
		same(t, "whether they were renewed", true, logins.Load() > 1)
	}
}
