/**
 * Prunes a partitioned table's partitions, and groups them so that each statement locks only a few.
 */
package dev.eachbatch.internal.plan.branch;
