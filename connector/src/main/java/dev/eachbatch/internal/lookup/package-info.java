/** Describes lookups by key, and routes them through the partitions of a table. */
package dev.eachbatch.internal.lookup;
