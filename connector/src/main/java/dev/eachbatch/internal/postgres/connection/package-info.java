/** Connections, short transactions, retries, and what an error from the server means. */
package dev.eachbatch.internal.postgres.connection;
