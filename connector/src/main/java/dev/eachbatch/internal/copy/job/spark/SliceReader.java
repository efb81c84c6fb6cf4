package dev.eachbatch.internal.copy.job.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.read.spark.reader.ColumnarReaders;
import dev.eachbatch.internal.spark.compat.DriverEndpoint;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.jspecify.annotations.Nullable;

/** Reads the slices of one Spark partition, one after another. */
final class SliceReader implements PartitionReader<ColumnarBatch> {
  private final Worker worker;
  private final Iterator<TableSlice> slices;
  private final String meter;
  private Worker.@Nullable Cursor cursor;
  private long told;

  record Factory() implements ColumnarReaders {

    @Override
    public PartitionReader<ColumnarBatch> createColumnarReader(InputPartition partition) {
      return new SliceReader((SliceSource.SlicePartition) partition);
    }
  }

  private SliceReader(SliceSource.SlicePartition task) {
    worker = new Worker(task.setup(), TaskContext.get());
    slices = task.slices().iterator();
    meter = task.meter();
    worker.begin(this::tell);
  }

  @Override
  public boolean next() {
    while (cursor == null || !cursor.next()) {
      endSlice();
      if (!slices.hasNext()) {
        worker.disconnect();
        tell(worker.rows());
        return false;
      }
      cursor = worker.open(slices.next());
    }
    return true;
  }

  @Override
  public ColumnarBatch get() {
    return requireNonNull(cursor).get();
  }

  @Override
  public void close() {
    endSlice();
    worker.close();
  }

  private void endSlice() {
    if (cursor != null) {
      cursor.close();
      cursor = null;
    }
  }

  private synchronized void tell(long rows) {
    if (rows > told) {
      DriverEndpoint.ask(meter, List.of(rows - told));
      told = rows;
    }
  }
}
