package stream.tidemark.bench;

import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.StreamJoined;

/**
 * The benchmark's join of orders to their payments on Kafka Streams. It prints the time from its first record to its
 * last result. Its state has no changelog, both topics are keyed by the order already, and the minutes are added up in
 * a plain map with no second shuffle, which all favour it. The state is in RocksDB, as by default, because the store in
 * memory goes through every millisecond of the reach for each record.
 *
 * <p>Arguments: broker, the two topics, the number of orders, the join's reach and grace in milliseconds, and the
 * output folder. Each partition of the orders ends with records of the key "end", which move its time on.
 */
public final class StreamsJoin {
  private static final long MINUTE = 60_000;

  private record Sale(long time, long cents, String shop) {}

  private record Row(long start, String shop) {}

  private record Totals(long count, long cents) {}

  private StreamsJoin() {}

  public static void main(String[] args) throws Exception {
    CountDownLatch ended = new CountDownLatch(Integer.parseInt(args[3]));
    Duration reach = Duration.ofMillis(Long.parseLong(args[4]));
    Duration grace = Duration.ofMillis(Long.parseLong(args[5]));
    JoinWindows within = JoinWindows.ofTimeDifferenceAndGrace(reach, grace).before(Duration.ZERO);
    Consumed<String, Sale> sales = Consumed
        .with(Serdes.String(), Serdes.<Sale>serdeFrom((topic, sale) -> null, (topic, value) -> parse(value)))
        .withTimestampExtractor((record, previous) -> ((Sale) record.value()).time);
    Serde<Sale> stored = Serdes.serdeFrom((topic, sale) -> write(sale), (topic, data) -> read(data));
    Map<Row, Totals> rows = new ConcurrentHashMap<>();
    StreamsBuilder builder = new StreamsBuilder();
    builder
        .stream(args[1], sales)
        .leftJoin(
            builder.stream(args[2], sales),
            (order, payment) -> new Sale(order.time, payment == null ? 0 : payment.cents, order.shop),
            within,
            StreamJoined.with(Serdes.String(), stored, stored).withLoggingDisabled())
        .foreach((id, sale) -> {
          if (!sale.shop.equals("end")) {
            rows.merge(new Row(sale.time - sale.time % MINUTE, sale.shop), new Totals(1, sale.cents),
                (sum, more) -> new Totals(sum.count + more.count, sum.cents + more.cents));
            ended.countDown();
          }
        });
    Properties config = StreamsJob.configuration(args[0], args[6]);
    // Or the last orders with no payment would wait for a record that comes a second later.
    config.put("__emit.interval.ms.kstreams.outer.join.spurious.results.fix__", 0L);
    StreamsJob.run(builder, config, ended);
    try (PrintWriter results = new PrintWriter(args[6] + "/results")) {
      rows.forEach((row, sum) ->
          results.println(row.start + "," + (row.start + MINUTE) + "," + row.shop + "," + sum.count + "," + sum.cents));
    }
  }

  private static byte[] write(Sale sale) {
    if (sale == null) {
      return null;
    }
    byte[] shop = sale.shop.getBytes(StandardCharsets.UTF_8);
    return ByteBuffer.allocate(16 + shop.length).putLong(sale.time).putLong(sale.cents).put(shop).array();
  }

  private static Sale read(byte[] data) {
    if (data == null) {
      return null;
    }
    ByteBuffer numbers = ByteBuffer.wrap(data);
    String text = new String(data, 16, data.length - 16, StandardCharsets.UTF_8);
    return new Sale(numbers.getLong(), numbers.getLong(), text);
  }

  private static Sale parse(byte[] value) {
    if (StreamsJob.FIRST.get() == 0) {
      StreamsJob.FIRST.compareAndSet(0, System.nanoTime());
    }
    long time = 0;
    long cents = 0;
    String shop = "";
    try (JsonParser json = StreamsJob.JSON.createParser(value)) {
      json.nextToken();
      for (String field = json.nextFieldName(); field != null; field = json.nextFieldName()) {
        json.nextToken();
        switch (field) {
          case "time" -> time = StreamsJob.millis(json.getText());
          case "amount" -> cents = Math.round(json.getDoubleValue() * 100);
          case "key" -> shop = json.getText();
          default -> json.skipChildren();
        }
      }
    } catch (IOException fault) {
      throw new UncheckedIOException(fault);
    }
    return new Sale(time, cents, shop);
  }
}
