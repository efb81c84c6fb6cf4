/** Fingerprints a table, and decides when xmin tells which of its rows have changed. */
package dev.eachbatch.internal.copy.changes;
