/** Translates Spark's filters, aggregates and orders into SQL, where the answer stays the same. */
package dev.eachbatch.internal.read.spark.pushdown;
