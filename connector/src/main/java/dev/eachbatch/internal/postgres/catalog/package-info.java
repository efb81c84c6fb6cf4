/** Asks PostgreSQL's catalog and EXPLAIN about tables, indexes and types. */
package dev.eachbatch.internal.postgres.catalog;
