/** The server side of the Python module, for classic sessions and Spark Connect alike. */
package dev.eachbatch.internal.spark.python;
