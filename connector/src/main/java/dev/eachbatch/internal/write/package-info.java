/** Plans a write on the driver, and sends a task's rows in batches. */
package dev.eachbatch.internal.write;
