/** An export's manifest, parts and folder. */
package dev.eachbatch.internal.copy.parquet;
