package kafka

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/magiconair/properties"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/variables"
	"github.com/tidemark-stream/tidemark/internal/stream"
)

// A config is a file of client properties, under the names of Kafka's Java client or of librdkafka. Those that don't
// apply are ignored. No error quotes a value that may be a secret.
type config map[string]string

func loadConfig(ctx context.Context, path string) (config, error) {
	if path == "" {
		return nil, nil
	}
	data, err := storage.ReadFile(ctx, path)
	if err != nil {
		return nil, stream.Errorf("%s: %w", stream.ConfigFile, err)
	}
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // It replaces what it can't decode.
	loaded, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")))
	if err != nil {
		return nil, stream.Errorf("%s: %s is not a file of NAME=VALUE lines", stream.ConfigFile, path)
	}
	c := config{}
	for name, value := range loaded.Map() {
		value, faults := variables.Expand(strings.TrimSpace(value))
		if faults != nil {
			return nil, stream.Errorf("%s: %s in %s: %w", stream.ConfigFile, name, path, faults[0])
		}
		c[strings.ToLower(name)] = value
	}
	return c, nil
}

// Dial makes a client, with the properties in a file if one is named. It contacts nothing yet.
func Dial(ctx context.Context, brokers []string, configFile string, more ...kgo.Opt) (*kgo.Client, error) {
	c, err := loadConfig(ctx, configFile)
	if err != nil {
		return nil, err
	}
	options, err := c.options(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", configFile, err)
	}
	return kgo.NewClient(append(append(options, kgo.SeedBrokers(brokers...), kgo.DisableClientMetrics(), kgo.DialTimeout(5*time.Second)), more...)...)
}

func (c config) options(ctx context.Context) ([]kgo.Opt, error) {
	// Like Kafka's own clients, it compresses nothing unasked. Event Hubs takes no snappy.
	codec, known := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[strings.ToLower(cmp.Or(c["compression.type"], c["compression.codec"], "none"))]
	if !known {
		return nil, errors.New("compression.type is not one of none, gzip, snappy, lz4 and zstd")
	}
	options := []kgo.Opt{kgo.ClientID(cmp.Or(c["client.id"], "tidemark")), kgo.ProducerBatchCompression(codec)}
	protocol := strings.ToUpper(cmp.Or(c["security.protocol"], "PLAINTEXT"))
	channel, logsIn := strings.CutPrefix(protocol, "SASL_")
	switch {
	case channel != "SSL" && channel != "PLAINTEXT":
		return nil, errors.New("security.protocol is not one of PLAINTEXT, SSL, SASL_PLAINTEXT and SASL_SSL")
	case !logsIn && c["sasl.jaas.config"]+c["sasl.username"] != "":
		return nil, errors.New("it has a SASL login, so set security.protocol to SASL_SSL or SASL_PLAINTEXT")
	case channel == "SSL":
		secure, err := c.tls(ctx, false)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(secure))
	}
	if !logsIn {
		return options, nil
	}
	mechanism, err := c.sasl(ctx)
	return append(options, kgo.SASL(mechanism)), err
}

func (c config) usesTLS() bool {
	return strings.HasSuffix(strings.ToUpper(c["security.protocol"]), "SSL")
}

// under gives the properties that start with a prefix, without it.
func (c config) under(prefix string) config {
	inner := config{}
	for name, value := range c {
		if name, found := strings.CutPrefix(name, prefix); found {
			inner[name] = value
		}
	}
	return inner
}

// tls trusts the authorities that the properties name, in place of the system's or besides them.
func (c config) tls(ctx context.Context, besidesSystem bool) (*tls.Config, error) {
	var faults []error
	// pem gives the text that is in the properties, or else that of a file which one names.
	pem := func(inline string, locations ...string) []byte {
		for _, name := range locations {
			if c[name] != "" && inline == "" {
				data, err := storage.ReadFile(ctx, c[name])
				if err == nil && !bytes.Contains(data, []byte("-----BEGIN ")) {
					err = errors.New("it is not PEM; export a JKS or PKCS #12 store with keytool -exportcert -rfc, or openssl pkcs12 -nodes")
				}
				if err != nil {
					faults = append(faults, fmt.Errorf("%s: %w", name, err))
				}
				return data
			}
		}
		// A property that is continued over lines has lost its line ends.
		return pemBoundary.ReplaceAll([]byte(inline), []byte("\n$0\n"))
	}
	roots := pem(cmp.Or(c["ssl.truststore.certificates"], c["ssl.ca.pem"]), "ssl.truststore.location", "ssl.ca.location")
	chain := pem(cmp.Or(c["ssl.keystore.certificate.chain"], c["ssl.certificate.pem"]), "ssl.keystore.location", "ssl.certificate.location")
	key := pem(cmp.Or(c["ssl.keystore.key"], c["ssl.key.pem"]), "ssl.keystore.location", "ssl.key.location")
	if faults != nil {
		return nil, faults[0]
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(roots) > 0 {
		secure.RootCAs = x509.NewCertPool()
		if system, err := x509.SystemCertPool(); err == nil && besidesSystem {
			secure.RootCAs = system
		}
		if !secure.RootCAs.AppendCertsFromPEM(roots) {
			return nil, errors.New("the trust store holds no certificate")
		}
	}
	if len(chain)+len(key) > 0 {
		pair, err := tls.X509KeyPair(chain, key)
		if err != nil {
			return nil, fmt.Errorf("the client's certificate and key, which must not be encrypted, can't be used: %w", err)
		}
		secure.Certificates = []tls.Certificate{pair}
	}
	return secure, nil
}

var pemBoundary = regexp.MustCompile(`-----(BEGIN|END) [A-Z ]+-----`)
