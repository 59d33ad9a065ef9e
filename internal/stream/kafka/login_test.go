package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
)

func authorityOf(server *httptest.Server) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

// brokerTaking gives the address of a topic whose broker takes one mechanism, and a first message that has all the parts.
func brokerTaking(t *testing.T, mechanism string, parts ...string) (address string, logins *atomic.Int32) {
	broker, logins := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t")), new(atomic.Int32)
	t.Cleanup(broker.Close)
	broker.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		switch answer := request.ResponseKind().(type) {
		case *kmsg.SASLHandshakeResponse:
			if answer.SupportedMechanisms = []string{mechanism}; request.(*kmsg.SASLHandshakeRequest).Mechanism != mechanism {
				answer.ErrorCode = kerr.UnsupportedSaslMechanism.Code
			}
			return answer, nil, true
		case *kmsg.SASLAuthenticateResponse:
			for _, part := range parts {
				if !strings.Contains(string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes), part) {
					answer.ErrorCode = kerr.SaslAuthenticationFailed.Code
				}
			}
			if logins.Add(1); mechanism == "AWS_MSK_IAM" {
				answer.SASLAuthBytes = []byte(`{"version":"2020_10_22","request-id":"1"}`)
			}
			return answer, nil, true
		}
		return nil, nil, false
	})
	return Scheme + broker.ListenAddrs()[0] + "/t", logins
}

func checkLogin(t *testing.T, address, properties, want string, retried bool) {
	t.Helper()
	_, _, err := connect(t, address, stream.Options{KafkaConfig: writeConfig(t, properties)})
	if said := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(said, want) || stream.IsUnavailable(err) != retried || strings.Contains(said, "s3cret") {
		t.Errorf("with\n%s\ngot %v (retried: %v), want %q", properties, err, stream.IsUnavailable(err), want)
	}
}

func TestLoggingInWithOAuth(t *testing.T) {
	issuer := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch id, secret, _ := r.BasicAuth(); {
		case r.URL.Path == "/down":
			w.WriteHeader(http.StatusBadGateway)
		case id+" "+secret+" "+r.FormValue("scope") != "ann s3cret kafka":
			http.Error(w, "not "+secret+r.FormValue("client_secret"), http.StatusUnauthorized)
		default:
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprint(w, `{"access_token":"the-token","expires_in":600}`)
		}
	}))
	defer issuer.Close()
	address, logins := brokerTaking(t, "OAUTHBEARER", "auth=Bearer the-token\x01", "logicalCluster=c1\x01")
	const start = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url="
	authority := writeConfig(t, authorityOf(issuer))
	client := "\nhttps.ca.location=" + authority + "\nsasl.oauthbearer.extensions=logicalCluster=c1\nsasl.oauthbearer.scope=kafka\nsasl.oauthbearer.client.id=ann\nsasl.oauthbearer.client.secret="
	checkLogin(t, address, start+issuer.URL+client+"s3cret", "", false)
	checkLogin(t, address, start+issuer.URL+"\nsasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "+
		`clientId='ann' clientSecret="s3cret" scope='kafka' extension_logicalCluster='c1' ssl.truststore.location="`+authority+`";`, "", false)
	checkLogin(t, address, start+"file://"+writeConfig(t, "the-token\n")+client, "", false)
	checkLogin(t, address, start+"file://"+writeConfig(t, "another")+client, "refused the login", false)
	checkLogin(t, address, start+issuer.URL+client+"s3cret2", "answered 401", false)
	checkLogin(t, address, start+issuer.URL+"/down"+client+"s3cret", "answered 502", true)
	checkLogin(t, address, start, "OAUTHBEARER needs", false)
	if logins.Load() == 0 {
		t.Error("the broker was sent no token")
	}
}

func TestLoggingInWithMSKsIAM(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "eu-west-1", "AWS_CONFIG_FILE": writeConfig(t, ""), "AWS_PROFILE": "",
		"AWS_ACCESS_KEY_ID": "", "AWS_WEB_IDENTITY_TOKEN_FILE": "", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "", "AWS_CONTAINER_CREDENTIALS_FULL_URI": "",
		"AWS_SHARED_CREDENTIALS_FILE": writeConfig(t, "[job]\naws_access_key_id=throwaway\naws_secret_access_key=s3cret\n"),
	} {
		t.Setenv(name, value)
	}
	address, logins := brokerTaking(t, "AWS_MSK_IAM", "kafka-cluster:Connect", "throwaway/", "/eu-west-1/kafka-cluster/", "x-amz-signature")
	const module = "security.protocol=SASL_PLAINTEXT\nsasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required"
	checkLogin(t, address, module+` awsProfileName="job";`+"\nsasl.mechanism=AWS_MSK_IAM", "", false)
	checkLogin(t, address, module+` awsProfileName="job";`+"\nsasl.mechanism=OAUTHBEARER\nsasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler", "", false)
	checkLogin(t, address, module+";\nsasl.mechanism=AWS_MSK_IAM", "no AWS credentials", false)
	if logins.Load() == 0 {
		t.Error("the broker was sent no signature")
	}
}

func TestCertificatesInTheProperties(t *testing.T) {
	issuer := httptest.NewTLSServer(nil) // Only for its certificate, which names loopback.
	issuer.Close()
	broker := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"),
		kfake.TLS(&tls.Config{Certificates: issuer.TLS.Certificates, ClientAuth: tls.RequireAnyClientCert, MinVersion: tls.VersionTLS12}))
	defer broker.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	escaped := strings.NewReplacer("\n", `\n`).Replace
	checkLogin(t, Scheme+broker.ListenAddrs()[0]+"/t", "security.protocol=SSL\nssl.ca.pem="+escaped(authorityOf(issuer))+"\nssl.certificate.pem="+escaped(authorityOf(issuer))+
		"\nssl.key.pem="+escaped(string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))), "", false)
}

func TestARegistryOnAPrivateAuthorityWithProtobufAndLocalTimes(t *testing.T) {
	const order = `syntax = "proto3"; package shop; import "shop.proto"; import "google/protobuf/timestamp.proto"; import "google/type/date.proto"; import "confluent/meta.proto";
		message Order { google.protobuf.Timestamp placed_at = 1; int32 items = 2 [(confluent.field_meta) = {doc: "x"}]; Shop shop = 3; optional string note = 4; google.type.Date day = 5; }
		message Outer { message Refund { int64 cents = 1; } }`
	registry := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]map[string]any{
			"/schemas/ids/1":            {"schema": order, "schemaType": "PROTOBUF", "references": []any{map[string]any{"name": "shop.proto", "subject": "shop", "version": 1}}},
			"/subjects/shop/versions/1": {"schema": `syntax = "proto3"; package shop; message Shop { string id = 1; }`, "schemaType": "PROTOBUF"},
			"/schemas/ids/2": {"schema": `{"type":"record","name":"e","fields":[{"name":"at","type":["null",{"type":"long","logicalType":"local-timestamp-millis"}]},
				{"name":"day","type":{"type":"int","logicalType":"date"}},{"name":"opens","type":{"type":"int","logicalType":"time-millis"}}]}`},
		}[r.URL.Path])
	}))
	defer registry.Close()
	broker := kafkatest.Start(t)
	topic := broker.Topic(1)
	const protobuf = "\x00\x00\x00\x00\x01"
	broker.Send(topic, 0, protobuf+"\x00"+"\x0a\x02\x08\x3c"+"\x1a\x03\x0a\x01a", protobuf+"\x04\x02\x00"+"\x08\x07", protobuf+"\x02\x08", protobuf+"\x00\x0a\x09",
		"\x00\x00\x00\x00\x02"+"\x02\x02"+"\x02"+"\x02")
	want := []string{
		`{"placed_at":"1970-01-01T00:01:00Z","items":0,"shop":{"id":"a"}}`, `{"cents":"7"}`, "the value doesn't fit its schema, 1", "the value doesn't fit its schema, 1",
		`{"at":"1970-01-01T00:00:00.001","day":"1970-01-02","opens":"00:00:00.001"}`,
	}
	for _, property := range []string{"schema.registry.ssl.truststore.location", "ssl.ca.location"} {
		options := stream.Options{SchemaRegistry: registry.URL, KafkaConfig: writeConfig(t, property+"="+writeConfig(t, authorityOf(registry)))}
		got := readAll(t, broker.Address(topic), options, func(m *stream.Message) string {
			if m.Unreadable != nil {
				return strings.Split(m.Unreadable.Error(), ":")[0]
			}
			return string(m.Data)
		})
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("the values (-want +got):\n%s", diff)
		}
	}
	c, extents, err := connect(t, broker.Address(topic), stream.Options{SchemaRegistry: registry.URL})
	broker.Check(err)
	_, _, err = c.Fetch(t.Context(), stream.Range{Partition: extents[0].Partition, TopicID: extents[0].TopicID, To: 1}, nil)
	if !strings.Contains(fmt.Sprint(err), "schema.registry.ssl.ca.location") || stream.IsUnavailable(err) {
		t.Errorf("a registry that isn't trusted gave %v", err)
	}
}

func TestALoginThatMSKThrottlesIsTriedAgain(t *testing.T) {
	broker := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "ann", "s3cret"))
	defer broker.Close()
	broker.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		answer := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		answer.ErrorCode, answer.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("[446c81dc]: Too many connects")
		return answer, nil, true
	})
	checkLogin(t, Scheme+broker.ListenAddrs()[0]+"/t", plainLogin+"s3cret", "Too many connects", true)
}

const plainLogin = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=ann\nsasl.password="

func TestAPasswordMayComeFromTheEnvironment(t *testing.T) {
	broker := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "ann", "s3cret${x}"))
	defer broker.Close()
	t.Setenv("KAFKA_PASSWORD", "s3cret${x}")
	for password, want := range map[string]string{
		"${KAFKA_PASSWORD}": "", "${env:KAFKA_PASSWORD}": "", "s3cret$${x}": "", "${NO_SUCH_PASSWORD}": "the variable NO_SUCH_PASSWORD is not set",
	} {
		checkLogin(t, Scheme+broker.ListenAddrs()[0]+"/t", plainLogin+password, want, false)
	}
}
