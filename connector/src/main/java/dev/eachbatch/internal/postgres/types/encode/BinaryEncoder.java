package dev.eachbatch.internal.postgres.types.encode;

import java.io.Serializable;
import org.apache.spark.sql.catalyst.InternalRow;

/** Writes one non-null value as a field of binary COPY. */
interface BinaryEncoder extends Serializable {
  /** Throws an IllegalArgumentException that describes the value, if PostgreSQL cannot hold it. */
  void encode(InternalRow row, int ordinal, CopyRow out);
}
