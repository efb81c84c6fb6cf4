/** Turns Spark's values into PostgreSQL's, for writes. */
package dev.eachbatch.internal.postgres.types.encode;
