/** The catalog's procedures, one class each. */
package dev.eachbatch.internal.spark.procedure;
