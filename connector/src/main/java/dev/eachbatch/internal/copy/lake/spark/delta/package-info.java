/** Commits to Delta tables through Delta's transactions. Only this package refers to those. */
package dev.eachbatch.internal.copy.lake.spark.delta;
