/** Holds an exported snapshot, and notices when it no longer shows the rows truly. */
package dev.eachbatch.internal.snapshot;
