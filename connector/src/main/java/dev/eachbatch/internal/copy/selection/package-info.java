/** Settles which tables, rows and columns of a database a copy takes. */
package dev.eachbatch.internal.copy.selection;
