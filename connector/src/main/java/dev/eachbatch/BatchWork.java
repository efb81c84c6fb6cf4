package dev.eachbatch;

import java.io.Serializable;
import java.sql.Connection;

/**
 * A backfill's work in Java. The code runs in Spark's tasks, so all that it uses must be
 * serializable.
 */
@FunctionalInterface
public interface BatchWork extends Serializable {
  /**
   * Works on one batch. What the code does through this connection happens exactly once; anything
   * else may happen again, for ranges that overlap.
   *
   * @param connection a connection inside the batch's transaction, which the code must neither
   *     commit nor roll back
   */
  void run(Connection connection, Batch batch) throws Exception;
}
