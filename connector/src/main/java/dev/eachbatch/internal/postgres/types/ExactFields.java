package dev.eachbatch.internal.postgres.types;

import dev.eachbatch.internal.postgres.types.codec.GuardedMapping;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.ReadGuard;
import dev.eachbatch.internal.postgres.types.nested.ArrayMapping;
import dev.eachbatch.internal.postgres.types.time.TimeMapping;
import java.time.ZoneOffset;

/** Makes the read for an export or a sync fail where a plain read would drop a part of a value. */
public final class ExactFields {
  /** The zone matters only for timestamps, which are not guarded here. */
  private static final ReadGuard REFUSES = new ReadGuard.Refuses(ZoneOffset.UTC);

  private ExactFields() {}

  /**
   * Returns a field that fails on an array whose first subscript is not 1, and on a time with an
   * offset. Infinite dates keep their stand-ins.
   */
  public static Field of(Field field) {
    return new Field(exact(field.mapping()), field.policy());
  }

  private static Mapping exact(Mapping mapping) {
    if (mapping instanceof ArrayMapping array) {
      Mapping inner =
          new ArrayMapping(
              exact(array.element()), array.dimensions(), array.conversion(), array.policy());
      return new GuardedMapping(inner, ((GuardedMapping) array.guarded(REFUSES)).step());
    }
    return mapping instanceof TimeMapping ? mapping.guarded(REFUSES) : mapping;
  }
}
