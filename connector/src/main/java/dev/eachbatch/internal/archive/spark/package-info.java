/** Writes an archive's files, deletes their rows, and publishes them. */
package dev.eachbatch.internal.archive.spark;
