/** What exports and syncs share that needs no Spark: the lock, the queue and the results. */
package dev.eachbatch.internal.copy.job;
