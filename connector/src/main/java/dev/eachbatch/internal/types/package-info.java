/** Turns PostgreSQL's values into Spark's and back, with one mapping for each type. */
package dev.eachbatch.internal.types;
