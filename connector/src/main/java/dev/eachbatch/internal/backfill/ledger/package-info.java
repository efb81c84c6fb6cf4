/** Keeps the definition and the progress of each backfill in tables of the database. */
package dev.eachbatch.internal.backfill.ledger;
