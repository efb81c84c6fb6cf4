package dev.eachbatch.internal.copy.lake.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.job.spark.Worker;
import dev.eachbatch.internal.read.spark.reader.ColumnarReaders;
import dev.eachbatch.internal.spark.compat.DriverEndpoint;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.jspecify.annotations.Nullable;

/** Reads a task's shares one after another. */
final class SliceReader implements PartitionReader<ColumnarBatch> {
  private final Worker worker;
  private final Iterator<TableSlice> shares;
  private final String meter;
  private Worker.@Nullable Reading reading;
  private long told;

  record Factory() implements ColumnarReaders {

    @Override
    public PartitionReader<ColumnarBatch> createColumnarReader(InputPartition partition) {
      return new SliceReader((SliceSource.Task) partition);
    }
  }

  private SliceReader(SliceSource.Task task) {
    worker = new Worker(task.setup(), TaskContext.get());
    shares = task.shares().iterator();
    meter = task.meter();
    worker.begin(this::tell);
  }

  @Override
  public boolean next() {
    while (reading == null || !reading.next()) {
      endShare();
      if (!shares.hasNext()) {
        worker.disconnect();
        tell(worker.rows());
        return false;
      }
      reading = worker.open(shares.next());
    }
    return true;
  }

  @Override
  public ColumnarBatch get() {
    return requireNonNull(reading).get();
  }

  @Override
  public void close() {
    endShare();
    worker.close();
  }

  private void endShare() {
    if (reading != null) {
      reading.close();
      reading = null;
    }
  }

  private synchronized void tell(long rows) {
    if (rows > told) {
      DriverEndpoint.ask(meter, List.of(rows - told));
      told = rows;
    }
  }
}
