/** Commits to Iceberg tables through Iceberg's library. Only this package refers to that. */
package dev.eachbatch.internal.copy.lake.spark.iceberg;
