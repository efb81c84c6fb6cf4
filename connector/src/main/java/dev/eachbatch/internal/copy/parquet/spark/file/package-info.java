/** Writes column vectors as Parquet, and compares them with a file. */
package dev.eachbatch.internal.copy.parquet.spark.file;
