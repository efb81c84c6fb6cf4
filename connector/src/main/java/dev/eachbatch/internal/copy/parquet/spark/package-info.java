/** The target of an export: a folder of Parquet files. */
package dev.eachbatch.internal.copy.parquet.spark;
