/** Translates Spark's filters, aggregates and sort orders into SQL that gives the same answer. */
package dev.eachbatch.internal.read.spark.pushdown;
