package dev.eachbatch.internal.postgres.types.codec;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;

/** Reads and writes the big-endian integers of PostgreSQL's binary format. */
public final class Wire {
  private static final VarHandle INT16 =
      MethodHandles.byteArrayViewVarHandle(short[].class, ByteOrder.BIG_ENDIAN);
  private static final VarHandle INT32 =
      MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.BIG_ENDIAN);
  private static final VarHandle INT64 =
      MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.BIG_ENDIAN);

  private Wire() {}

  public static short int16(byte[] bytes, int at) {
    return (short) INT16.get(bytes, at);
  }

  public static int int32(byte[] bytes, int at) {
    return (int) INT32.get(bytes, at);
  }

  public static long int64(byte[] bytes, int at) {
    return (long) INT64.get(bytes, at);
  }

  public static void putInt64(byte[] bytes, int at, long value) {
    INT64.set(bytes, at, value);
  }

  /** Fails unless a value has the length that its type or its header calls for. */
  public static void expect(int length, long expected) {
    if (length != expected) {
      throw malformed("a value has " + length + " bytes in place of " + expected);
    }
  }

  public static EachBatchException malformed(String how) {
    return Errors.internal("the server's answer is malformed: %s.", how);
  }
}
