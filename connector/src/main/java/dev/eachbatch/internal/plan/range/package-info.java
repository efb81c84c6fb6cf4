/** Chooses a key and cuts it into ranges, with no SQL, JDBC or Spark. */
package dev.eachbatch.internal.plan.range;
