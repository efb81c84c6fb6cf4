package dev.eachbatch.internal.types;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;

/** PostgreSQL's big-endian integers. */
final class Wire {
  private static final VarHandle INT16 =
      MethodHandles.byteArrayViewVarHandle(short[].class, ByteOrder.BIG_ENDIAN);
  private static final VarHandle INT32 =
      MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.BIG_ENDIAN);
  private static final VarHandle INT64 =
      MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.BIG_ENDIAN);

  private Wire() {}

  static short int16(byte[] bytes, int at) {
    return (short) INT16.get(bytes, at);
  }

  static int int32(byte[] bytes, int at) {
    return (int) INT32.get(bytes, at);
  }

  static long int64(byte[] bytes, int at) {
    return (long) INT64.get(bytes, at);
  }

  static void putInt64(byte[] bytes, int at, long value) {
    INT64.set(bytes, at, value);
  }

  /** Fails unless a value has the length that its type or its header calls for. */
  static void expect(int length, long expected) {
    if (length != expected) {
      throw malformed("a value has " + length + " bytes in place of " + expected);
    }
  }

  static EachBatchException malformed(String how) {
    return Errors.internal("the COPY stream is malformed: %s.", how);
  }
}
