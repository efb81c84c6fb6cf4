/** Keeps Iceberg or Delta tables equal to their sources, and verifies them. */
package dev.eachbatch.internal.copy.lake.spark;
