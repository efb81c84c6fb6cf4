/** Finds boundaries in an index, cuts a key into partitions, and stores a place in it. */
package dev.eachbatch.internal.plan.walk;
