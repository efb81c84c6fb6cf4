/** Fetches rows by key, for lookups and loaders. */
package dev.eachbatch.internal.lookup.spark;
