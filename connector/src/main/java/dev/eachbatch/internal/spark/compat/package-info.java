/** All that touches Spark's internals, or differs among its versions. */
package dev.eachbatch.internal.spark.compat;
