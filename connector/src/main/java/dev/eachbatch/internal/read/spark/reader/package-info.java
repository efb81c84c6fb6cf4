/** A scan's tasks, which hand the rows of each batch to Spark as column vectors. */
package dev.eachbatch.internal.read.spark.reader;
