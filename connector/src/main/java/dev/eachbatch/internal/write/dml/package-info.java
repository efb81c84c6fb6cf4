/** UPDATE, MERGE and DELETE statements of Spark SQL. */
package dev.eachbatch.internal.write.dml;
