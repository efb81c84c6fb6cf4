/** Plans a read on the driver, and fetches its batches in a task. */
package dev.eachbatch.internal.read;
