/** The tasks' side of a DataSource V2 read, which hands each batch to Spark as column vectors. */
package dev.eachbatch.internal.read.spark.reader;
