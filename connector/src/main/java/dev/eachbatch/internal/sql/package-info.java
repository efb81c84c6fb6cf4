/** All SQL text, and the quoting of names and values. */
package dev.eachbatch.internal.sql;
