/**
 * The table of types: which Spark type each PostgreSQL type becomes, and the parser of binary rows.
 */
package dev.eachbatch.internal.postgres.types;
