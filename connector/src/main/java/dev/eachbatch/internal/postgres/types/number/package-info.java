/** The mappings of booleans, integers, floats and numerics. */
package dev.eachbatch.internal.postgres.types.number;
