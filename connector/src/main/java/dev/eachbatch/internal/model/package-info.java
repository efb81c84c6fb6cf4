/** Tables, columns, indexes, keys and ranges, as plain values. */
package dev.eachbatch.internal.model;
