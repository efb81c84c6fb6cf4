/** Keys, ranges and the walk that cuts them, free of SQL, JDBC and Spark. */
package dev.eachbatch.internal.range;
