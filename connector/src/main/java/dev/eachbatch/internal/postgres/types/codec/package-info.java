/**
 * What the mappings of all types share: their interface, and the reading of PostgreSQL's binary
 * form.
 */
package dev.eachbatch.internal.postgres.types.codec;
