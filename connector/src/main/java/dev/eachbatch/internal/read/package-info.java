/**
 * Plans a read on the driver, and fetches its batches in tasks. A {@code ReadRequest} says what is
 * wanted, {@code Planner} turns it into a {@code ReadPlan}, and each task runs a {@code
 * BatchReader} over one of the plan's partitions.
 */
package dev.eachbatch.internal.read;
