/** What the catalog says of a table, its columns and its indexes, as plain values. */
package dev.eachbatch.internal.model;
