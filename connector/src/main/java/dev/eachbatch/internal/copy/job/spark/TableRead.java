package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.ReadSpec;
import java.io.Serializable;
import java.util.List;
import org.apache.spark.sql.types.StructType;

/**
 * What a task asks of each batch of a table, and the fields of the answer.
 *
 * @param bulky whether the answer has about as many rows as the batch
 * @param secret whether the table has rows or values that no error may quote
 */
public record TableRead(ReadSpec spec, List<Field> fields, boolean bulky, boolean secret)
    implements Serializable {
  /** Little is sent, so a batch takes no longer with so many times the rows. */
  private static final int SKIMMED_AT_ONCE = 8;

  public StructType schema() {
    return Field.schema(fields);
  }

  public Source source() {
    return spec.sql().source();
  }

  /** The rows in a batch whose answer is short. */
  public long skimmedRows() {
    return spec.rate().cap(SKIMMED_AT_ONCE * spec.batchRows());
  }

  /** Another question, which has a short answer. */
  public TableRead skimming(BatchSql sql, List<Field> answer) {
    return new TableRead(spec.asking(sql, skimmedRows()), answer, false, secret);
  }

  /** Another question, in batches of the same size. */
  public TableRead asking(BatchSql sql, List<Field> answer, boolean manyRows) {
    return new TableRead(spec.asking(sql, spec.batchRows()), answer, manyRows, secret);
  }
}
