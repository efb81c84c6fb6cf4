/** Spark's write: it matches columns, encodes rows, and minds repeated attempts. */
package dev.eachbatch.internal.spark.write;
