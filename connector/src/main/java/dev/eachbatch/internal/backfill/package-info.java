/** Changes a table in batches, each exactly once, with its progress in a ledger. */
package dev.eachbatch.internal.backfill;
