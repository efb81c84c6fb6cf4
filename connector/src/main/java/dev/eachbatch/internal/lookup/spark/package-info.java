/** Fetches rows by key as Spark rows, for lookup joins and for loaders. */
package dev.eachbatch.internal.lookup.spark;
