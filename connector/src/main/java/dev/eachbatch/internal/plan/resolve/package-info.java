/** Checks the options against the database, and settles the key and the strategy. */
package dev.eachbatch.internal.plan.resolve;
