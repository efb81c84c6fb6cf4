package dev.eachbatch.it.snapshot;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.spark;

import dev.eachbatch.it.fixture.InSchema;
import java.util.concurrent.Semaphore;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskStart;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class DroppedEventsIT extends InSchema {
  /** Blocks a listener queue. Later events are delayed, and dropped once the queue is full. */
  private static final class Stuck extends SparkListener {
    private final Semaphore gate = new Semaphore(0);

    @Override
    public void onTaskStart(SparkListenerTaskStart start) {
      gate.acquireUninterruptibly();
      gate.release();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"shared", "eachbatch"})
  void aSnapshotEndsWithItsActionThoughNoEventSaysSo(String queue) {
    db.numbers(100);
    Stuck stuck = new Stuck();
    spark().sparkContext().listenerBus().addToQueue(stuck, queue);
    try {
      assertEachOnce(db.read("snapshot=true"), 100);
      await(
          "the snapshot is closed",
          () -> db.backends("application_name LIKE 'eachbatch snapshot%'") == 0);
    } finally {
      stuck.gate.release();
      spark().sparkContext().removeSparkListener(stuck);
    }
  }
}
