package dev.eachbatch.internal.postgres.types.encode;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** Puts rows of binary COPY together, one at a time. */
public final class CopyRow {
  private ByteBuffer buffer = ByteBuffer.allocate(256);

  public void start(int fields) {
    buffer.clear().putShort((short) fields);
  }

  public void add(long value) {
    field(8).putLong(value);
  }

  /** Adds a value in the form in which the server has sent it. */
  public void add(byte[] value) {
    field(value.length).put(value);
  }

  /** Adds NULL, or a value as its text, which only a binary array of text takes. */
  public void addText(@Nullable String value) {
    if (value == null) {
      room(4).putInt(-1);
    } else {
      add(value.getBytes(UTF_8));
    }
  }

  public byte[] finish() {
    return Arrays.copyOf(buffer.array(), buffer.position());
  }

  /** Begins a field. The caller puts exactly that many bytes into the buffer. */
  ByteBuffer field(int length) {
    return room(4 + length).putInt(length);
  }

  private ByteBuffer room(int bytes) {
    if (buffer.remaining() < bytes) {
      buffer = ByteBuffer.allocate(buffer.position() + bytes + 256).put(buffer.flip());
    }
    return buffer;
  }
}
