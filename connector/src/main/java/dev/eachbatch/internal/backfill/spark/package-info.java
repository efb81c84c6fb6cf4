/** Runs a backfill as a Spark job. */
package dev.eachbatch.internal.backfill.spark;
