/** Translates Spark's filters, aggregates and orders, where the answer stays the same. */
package dev.eachbatch.internal.spark.pushdown;
