/** What exports and syncs share: one snapshot, a plan of each table, and their tasks. */
package dev.eachbatch.internal.copy.job.spark;
