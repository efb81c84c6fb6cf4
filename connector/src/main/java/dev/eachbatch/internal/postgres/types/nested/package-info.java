/** The mappings of arrays, composites and hstore. */
package dev.eachbatch.internal.postgres.types.nested;
