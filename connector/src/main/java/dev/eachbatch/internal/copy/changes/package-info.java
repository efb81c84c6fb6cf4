/** Finds what has changed in a table since it was copied. */
package dev.eachbatch.internal.copy.changes;
