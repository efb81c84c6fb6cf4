package dev.eachbatch.internal.postgres.types.encode;

import java.io.Serializable;

/** Turns one non-null value, in Catalyst's form, into PostgreSQL's input syntax. */
interface TextEncoder extends Serializable {
  /** Throws an IllegalArgumentException that describes the value, if PostgreSQL cannot hold it. */
  String text(Object value);
}
