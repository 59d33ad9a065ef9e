package live_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-stream/tidemark/internal/output/folder"

	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

func newFakeJob(t *testing.T, flags string, settings ...string) kafkaJob {
	broker := kafkatest.StartFake(t, kfake.NumBrokers(1))
	topic := broker.Topic(1, settings...)
	return kafkaJob{jobOn(t, broker.Address(topic), flags), broker, topic}
}

// answerFetches lets refuse answer a fetch of a partition with an error's code and no records, as a broker does.
func (j kafkaJob) answerFetches(end int64, refuse func(offset int64) (code int16, refused bool)) {
	j.broker.Fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		j.broker.Fake.KeepControl()
		asked := request.(*kmsg.FetchRequest).Topics[0]
		partition, answer := kmsg.NewFetchResponseTopicPartition(), request.ResponseKind().(*kmsg.FetchResponse)
		code, refused := refuse(asked.Partitions[0].FetchOffset)
		partition.ErrorCode, partition.HighWatermark, partition.LastStableOffset, partition.LogStartOffset = code, end, end, 0
		answer.Topics = []kmsg.FetchResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{partition}}}
		return answer, nil, refused
	})
}

func TestKafkaAnEmptyFetchOfTieredStorageIsNoGap(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"delete", "compact"} {
		j := newFakeJob(t, minutes+"--until end", "cleanup.policy="+policy)
		for i := range 30 {
			records := kafkatest.Records(j.topic, 0, slices.Repeat(events("10:00"), 100)...)
			for n, record := range records {
				record.Key = fmt.Append(nil, i, "-", n)
			}
			j.broker.Produce(records...)
		}
		var remoteReads atomic.Int32
		j.answerFetches(3000, func(offset int64) (int16, bool) { return 0, offset > 0 && offset < 2900 && remoteReads.Add(1) < 8 })
		j.wants(0, "Read 3,000 records")
	}
}

func TestKafkaACompactedEndIsAGap(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, minutes+"--until end", "cleanup.policy=compact")
	j.broker.Produce(&kgo.Record{Topic: j.topic, Key: []byte("k"), Value: []byte(event(at("10:00")))})
	j.answerFetches(1, func(int64) (int16, bool) { return 0, true })
	j.wants(0, "Read 0 records")
}

func TestKafkaOneFailedRemoteReadIsRetried(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, minutes+"--until end")
	j.produceAt(0, "10:00", "10:01")
	var fetches atomic.Int32
	j.answerFetches(2, func(int64) (int16, bool) { return kerr.UnknownServerError.Code, fetches.Add(1) == 1 })
	j.wants(0, "Read 2 records")
}

func TestKafkaATopicThatIsGivenItsFirstIDIsTheSame(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, minutes)
	j.produceAt(0, "10:00")
	described, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &j.topic}}}).RequestWith(t.Context(), j.broker.Client())
	j.broker.Check(err)
	var upgraded atomic.Bool
	j.broker.Fake.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		j.broker.Fake.KeepControl()
		old := *described
		old.Version, old.Topics = request.GetVersion(), slices.Clone(old.Topics)
		old.Topics[0].TopicID = [16]byte{}
		return &old, nil, !upgraded.Load()
	})
	j.broker.Fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		request.(*kmsg.FetchRequest).Topics[0].TopicID = described.Topics[0].TopicID // Such a broker goes by the name.
		return nil, nil, false
	})
	j.start().awaitRead(1)
	j.stop()
	upgraded.Store(true)
	j.produceAt(0, "10:01")
	j.wants(0, "Read 2 records", "--until", "end")
}

// A broker that loses its last writes in a power cut comes back as a new leader with a shorter log.
func TestKafkaALogThatWasTruncatedAndHasGrownAgain(t *testing.T) {
	t.Parallel()
	if os.Getenv(kafkatest.Variable) == "" {
		t.Skip("skipped: this needs a real broker; set " + kafkatest.Variable + " to what run/kafka/start prints")
	}
	broker := startOwnBroker(t)
	topic := broker.Topic(1)
	newJob := func() kafkaJob { return kafkaJob{jobOn(t, broker.Address(topic), minutes), broker.Broker, topic} }
	stopped, killed, untouched := newJob(), newJob(), newJob()
	stopped.produceAt(0, slices.Repeat([]string{"10:00"}, 5)...)
	untouched.start().awaitRead(5)
	untouched.stop()
	segment := filepath.Join(broker.dir, "data", topic+"-0", strings.Repeat("0", 20)+".log")
	kept, err := os.Stat(segment)
	broker.Check(err)
	stopped.produceAt(0, slices.Repeat([]string{"10:01"}, 5)...)
	stopped.start().awaitRead(10)
	stopped.stop()
	killed.start().awaitRead(10)
	killed.kill()

	broker.stop()
	broker.Check(os.Truncate(segment, kept.Size()))
	broker.Check(os.Remove(filepath.Join(broker.dir, "data", ".kafka_cleanshutdown")))
	broker.Check(os.Remove(filepath.Join(broker.dir, "data", "recovery-point-offset-checkpoint")))
	broker.start()
	broker.Reconnect()
	stopped.produceAt(0, slices.Repeat([]string{"10:02"}, 5)...)
	for _, j := range []kafkaJob{stopped, killed} {
		j.wants(1, "partition 0 of "+topic+" was truncated to offset 5 after the job had read it up to 10", "--until", "end")
	}
	stopped.produceAt(0, "10:03")
	stopped.wants(0, "Note: 5 records of partition 0", "--skip-lost", "--until", "end")
	stopped.checkRows("10:00=5", "10:01=5", "10:03=1")
	untouched.wants(0, "Read 11 records", "--until", "end")
}

func TestKafkaResultsKeepToTheTopicsLimitAndCompression(t *testing.T) {
	t.Parallel()
	for _, mayAsk := range []bool{true, false} {
		j := newFakeJob(t, minutes+"--key k --until end")
		results := j.broker.Topic(1, "max.message.bytes=16000")
		if !mayAsk {
			j.broker.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
		}
		values := []string{fmt.Sprintf(`{"t":%d,"k":"%020000d"}`, at("10:00").UnixMilli(), 0)}
		for i := range 5000 {
			values = append(values, fmt.Sprintf(`{"t":%d,"k":"%x"}`, at("10:00").UnixMilli(), uint64(i+1)*0x9e3779b97f4a7c15))
		}
		j.broker.Send(j.topic, 0, values...)
		config, codec := "", uint8(0)
		if mayAsk {
			config, codec = "compression.type=gzip", 1
		}
		j.wants(0, "", "--results-topic", results, "--kafka-config", cli.WriteFile(t, "client.properties", config))
		keys, codecs := map[string]bool{}, map[uint8]bool{0: true} // A batch that doesn't shrink is sent as it is.
		for _, record := range j.broker.On(results) {
			keys[string(record.Key)], codecs[record.Attrs.CompressionType()] = true, true
		}
		if len(keys) != len(values) || !codecs[codec] || len(codecs) != int(codec)+1 {
			t.Errorf("the topic has %d of %d keys, with the codecs %v", len(keys), len(values), codecs)
		}
	}
}

func TestKafkaAResultsTopicThatIsDownIsToldOfAndRetried(t *testing.T) {
	t.Parallel()
	metrics := freeAddress(t)
	j := newFakeJob(t, minutes+"--metrics "+metrics)
	results := j.broker.Topic(1)
	j.args = append(j.args, "--results-topic", results)
	down := j.broker.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: results, Err: kerr.NotEnoughReplicas, Count: -1})
	j.produceAt(0, "10:00", "10:05")
	j.start().awaitSaid("connecting to Kafka at " + j.broker.Addr + ": the topic " + results)
	j.await("the alarm", func(standing) bool { return strings.HasPrefix(get("http://"+metrics+"/healthz"), "503") })
	down.Remove()
	j.await("health", func(standing) bool { return strings.HasPrefix(get("http://"+metrics+"/healthz"), "200") })
	j.stop()
	if got := j.broker.On(results); len(got) != 1 {
		t.Errorf("the topic has %d results, want 1", len(got))
	}
}

func TestKafkaAResultsTopicThatIsMadeAgainIsWrittenTo(t *testing.T) {
	t.Parallel()
	j := newKafkaJob(t, 1, minutes)
	results := j.broker.Topic(1)
	j.args = append(j.args, "--results-topic", results)
	j.produceAt(0, "10:00", "10:05")
	j.start().await("the first result", func(standing) bool { return len(j.broker.On(results)) == 1 })
	_, err := kadm.NewClient(j.broker.Client()).DeleteTopic(t.Context(), results)
	j.broker.Check(err)
	j.broker.Create(results, 1)
	j.broker.Reconnect()
	j.produceAt(0, "10:10")
	j.await("a result in the new topic", func(s standing) bool {
		return s.Windows == 2 && !slices.ContainsFunc(s.Files, func(file folder.File) bool { return file.Unpublished })
	})
	j.stop()
	if got := j.broker.On(results); len(got) != 1 || !strings.Contains(string(got[0].Value), "T10:05") {
		t.Errorf("the new topic has %v, want the window of 10:05", got)
	}
}
