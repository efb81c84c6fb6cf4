/** The SQL that several features share, and the quoting of names and values. */
package dev.eachbatch.internal.postgres.sql;
