/** The one flow that verifies a copy of either kind against the database. */
package dev.eachbatch.internal.copy.verify.spark;
