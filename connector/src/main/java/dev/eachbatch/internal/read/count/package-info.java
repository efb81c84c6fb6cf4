/** Counts rows batch by batch, and resumes from a token. */
package dev.eachbatch.internal.read.count;
