/** A database's schemas and tables, for the SQL catalog. */
package dev.eachbatch.internal.spark.catalog;
