package dev.eachbatch.internal.common;

import java.util.LinkedHashMap;
import java.util.Map;

/** A map that forgets all but its newest entries. */
public final class Recent<K, V> extends LinkedHashMap<K, V> {
  private static final long serialVersionUID = 1L;

  private final int kept;

  public Recent(int kept) {
    this.kept = kept;
  }

  @Override
  protected boolean removeEldestEntry(Map.Entry<K, V> eldest) {
    return size() > kept;
  }
}
