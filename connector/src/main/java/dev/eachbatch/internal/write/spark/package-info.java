/** Spark's write: it matches columns, encodes rows, and handles repeated task attempts. */
package dev.eachbatch.internal.write.spark;
