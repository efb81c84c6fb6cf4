/** Staging tables, from which a write is published at once, and the DDL of new tables. */
package dev.eachbatch.internal.write.staging;
