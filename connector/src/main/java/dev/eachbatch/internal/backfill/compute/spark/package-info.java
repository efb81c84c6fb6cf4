/** Gives each round's rows to the user's function as a DataFrame, and writes what it returns. */
package dev.eachbatch.internal.backfill.compute.spark;
