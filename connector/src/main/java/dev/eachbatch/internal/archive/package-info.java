/** A backfill that moves rows into Parquet files: its SQL, and its folder's stored format. */
package dev.eachbatch.internal.archive;
