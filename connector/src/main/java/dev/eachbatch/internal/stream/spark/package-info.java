/** Spark's micro-batch stream. */
package dev.eachbatch.internal.stream.spark;
