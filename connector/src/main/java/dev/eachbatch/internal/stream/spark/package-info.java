/** Spark's micro-batch stream, whose offsets are positions in a key. */
package dev.eachbatch.internal.stream.spark;
