/** The target of a sync: a namespace of Iceberg or Delta tables. */
package dev.eachbatch.internal.copy.lake.spark;
