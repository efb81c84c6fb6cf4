/** Runs an export, or its verification, as a Spark job. */
package dev.eachbatch.internal.copy.parquet.spark;
