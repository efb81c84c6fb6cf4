package dev.eachbatch.internal.postgres.types;

import dev.eachbatch.internal.postgres.types.codec.GuardedMapping;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.ReadGuard;
import dev.eachbatch.internal.postgres.types.nested.ArrayMapping;
import dev.eachbatch.internal.postgres.types.time.TimeMapping;
import java.time.ZoneOffset;

/** Makes a copy's read fail where a plain read would drop a part of a value. */
public final class ExactFields {
  /** Its zone is only for timestamps, which are not guarded here. */
  private static final ReadGuard REFUSES = new ReadGuard.Refuses(ZoneOffset.UTC);

  private ExactFields() {}

  /**
   * The field, failing at an array whose first subscript is not 1 and at a time with an offset.
   * Infinities keep their stand-ins.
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
