/** A backfill whose values Spark computes: its SQL, and the size of its rounds. */
package dev.eachbatch.internal.backfill.compute;
