package dev.eachbatch.internal.postgres.types.codec;

/** A value that its Spark type cannot hold. The message describes the value. */
public final class Unrepresentable extends RuntimeException {
  private static final long serialVersionUID = 1L;

  public Unrepresentable(String value) {
    super(value, null, false, false);
  }
}
