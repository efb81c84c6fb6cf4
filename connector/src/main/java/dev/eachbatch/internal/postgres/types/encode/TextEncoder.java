package dev.eachbatch.internal.postgres.types.encode;

import java.io.Serializable;

/** Turns one non-null value, in Catalyst's form, into PostgreSQL's input syntax. */
public interface TextEncoder extends Serializable {
  /** If PostgreSQL cannot hold the value, throws IllegalArgumentException to describe it. */
  String text(Object value);
}
