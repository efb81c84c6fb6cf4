/** The stored format of an export: its manifest, its parts and its folder. */
package dev.eachbatch.internal.copy.parquet;
