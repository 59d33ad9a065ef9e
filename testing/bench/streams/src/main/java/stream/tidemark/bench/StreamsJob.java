package stream.tidemark.bench;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.StreamReadFeature;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.Stores;

/**
 * The benchmark's job on Kafka Streams, with a grace period and final results only. It prints the time from its first
 * record to its last result. Its state is in memory and has no changelog, and the topic is keyed already, which all
 * favour it.
 *
 * <p>Arguments: broker, topic, partitions, window and grace in milliseconds, and the output folder. Kafka Streams has
 * no end of input, so each partition ends with records of the key "end", whose first window closes after all others.
 */
public final class StreamsJob {
  static final JsonFactory JSON =
      JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();
  static final AtomicLong FIRST = new AtomicLong();

  /** An event's time and cents, or a window's count and cents. */
  private record Pair(long first, long cents) {}

  private StreamsJob() {}

  public static void main(String[] args) throws Exception {
    CountDownLatch ended = new CountDownLatch(Integer.parseInt(args[2]));
    Duration size = Duration.ofMillis(Long.parseLong(args[3]));
    Duration grace = Duration.ofMillis(Long.parseLong(args[4]));
    Serde<Pair> events = Serdes.serdeFrom((topic, event) -> null, (topic, value) -> parse(value));
    Serde<Pair> totals = Serdes.serdeFrom(
        (topic, pair) -> pair == null ? null : ByteBuffer.allocate(16).putLong(pair.first).putLong(pair.cents).array(),
        (topic, data) -> data == null ? null : read(ByteBuffer.wrap(data)));
    try (PrintWriter results = new PrintWriter(args[5] + "/results")) {
      StreamsBuilder builder = new StreamsBuilder();
      builder
          .stream(args[1], Consumed.with(Serdes.String(), events)
              .withTimestampExtractor((record, previous) -> ((Pair) record.value()).first))
          .groupByKey()
          .windowedBy(TimeWindows.ofSizeAndGrace(size, grace))
          .aggregate(
              () -> new Pair(0, 0),
              (key, event, sum) -> new Pair(sum.first + 1, sum.cents + event.cents),
              Materialized.<String, Pair>as(Stores.inMemoryWindowStore("totals", size.plus(grace), size, false))
                  .withKeySerde(Serdes.String()).withValueSerde(totals).withLoggingDisabled())
          .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded().withLoggingDisabled()))
          .toStream()
          .foreach((row, sum) -> {
            if (row.key().equals("end")) {
              ended.countDown();
            } else {
              String window = row.window().start() + "," + row.window().end();
              results.println(window + "," + row.key() + "," + sum.first + "," + sum.cents);
            }
          });
      run(builder, configuration(args[0], args[5]), ended);
    }
  }

  static void run(StreamsBuilder builder, Properties config, CountDownLatch ended) throws InterruptedException {
    try (KafkaStreams streams = new KafkaStreams(builder.build(), config)) {
      streams.setUncaughtExceptionHandler(fault -> {
        fault.printStackTrace();
        Runtime.getRuntime().halt(1);
        return null;
      });
      streams.start();
      ended.await();
      System.out.println(System.nanoTime() - FIRST.get() + "ns");
    }
  }

  static Properties configuration(String broker, String folder) {
    Properties config = new Properties();
    config.put("application.id", "bench-" + UUID.randomUUID());
    config.put("bootstrap.servers", broker);
    config.put("state.dir", folder + "/state");
    config.put("num.stream.threads", Runtime.getRuntime().availableProcessors());
    config.put("commit.interval.ms", 500); // The cache holds results back until a commit.
    config.put("statestore.cache.max.bytes", 64 << 20);
    config.put("enable.metrics.push", false);
    return config;
  }

  private static Pair read(ByteBuffer data) {
    return new Pair(data.getLong(), data.getLong());
  }

  private static Pair parse(byte[] value) {
    if (FIRST.get() == 0) {
      FIRST.compareAndSet(0, System.nanoTime());
    }
    long time = 0;
    long cents = 0;
    try (JsonParser json = JSON.createParser(value)) {
      json.nextToken();
      for (String field = json.nextFieldName(); field != null; field = json.nextFieldName()) {
        json.nextToken();
        switch (field) {
          case "time" -> time = millis(json.getText());
          case "amount" -> cents = Math.round(json.getDoubleValue() * 100);
          default -> json.skipChildren();
        }
      }
    } catch (IOException fault) {
      throw new UncheckedIOException(fault);
    }
    return new Pair(time, cents);
  }

  /** Reads 2024-03-01T00:00:00.000Z, several times as fast as Instant.parse. */
  static long millis(String text) {
    LocalDateTime second = LocalDateTime.of(
        digits(text, 0, 4), digits(text, 5, 7), digits(text, 8, 10),
        digits(text, 11, 13), digits(text, 14, 16), digits(text, 17, 19));
    return second.toEpochSecond(ZoneOffset.UTC) * 1000 + digits(text, 20, 23);
  }

  private static int digits(String text, int from, int to) {
    return Integer.parseInt(text, from, to, 10);
  }
}
