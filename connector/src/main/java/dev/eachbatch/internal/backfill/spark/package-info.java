/** Runs a backfill's work in Spark. */
package dev.eachbatch.internal.backfill.spark;
