/** The mappings of dates, times and timestamps. */
package dev.eachbatch.internal.postgres.types.time;
