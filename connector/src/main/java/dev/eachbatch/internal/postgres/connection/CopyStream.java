package dev.eachbatch.internal.postgres.connection;

import java.io.IOException;
import java.lang.reflect.Field;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;
import org.apache.commons.lang3.ObjectUtils;
import org.apache.commons.lang3.SystemUtils;
import org.apache.commons.lang3.function.Failable;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.jspecify.annotations.Nullable;
import org.postgresql.copy.CopyOut;
import org.postgresql.core.PGStream;
import org.postgresql.core.QueryExecutorBase;
import org.postgresql.core.VisibleBufferedInputStream;

/**
 * The messages of one COPY TO STDOUT. For each message, pgjdbc takes a lock, checks the socket and
 * allocates an array. So it is asked for one, and those that came with it are taken straight from
 * its buffer. All waiting, and every other kind of message, is left to pgjdbc.
 */
public final class CopyStream {
  /** Takes one message. */
  public interface Receiver {
    /** The array may be kept only if the message is all of it, as one of over 128 KiB is. */
    void accept(byte[] bytes, int from, int to);
  }

  /** Java reads no more than this from a socket at once. */
  private static final int BUFFER_BYTES = 128 << 10;

  /**
   * The server sends 8 KB at a time, and waking for each costs both sides more than reading it. So
   * a long COPY pauses when it has caught up, and then takes several at once.
   */
  private static final Duration PAUSE = Duration.ofNanos(500_000);

  private static final int READS_BEFORE_PAUSES = 4;

  private static final byte COPY_DATA = 'd';
  private static final int HEADER_BYTES = 5;
  private static final Field STREAM =
      FieldUtils.getDeclaredField(QueryExecutorBase.class, "pgStream", true);
  private static final Field INPUT = FieldUtils.getDeclaredField(PGStream.class, "pgInput", true);
  private static final Field BUFFER = ofInput("buffer");
  private static final Field END = ofInput("endIndex");

  /**
   * A cluster's own pgjdbc may be a later one that lacks these fields. It gives each message
   * itself.
   */
  private static final boolean KNOWN_DRIVER = ObjectUtils.allNotNull(STREAM, INPUT, BUFFER, END);

  private final CopyOut copy;
  private final @Nullable VisibleBufferedInputStream input;

  /** Present if it tells what has arrived, as TLS does not, and the system's timer is fine. */
  private final @Nullable Socket plainSocket;

  private long reads;

  CopyStream(CopyOut copy, Connection connection) throws SQLException {
    this.copy = copy;
    PGStream stream = KNOWN_DRIVER ? Connections.stream(connection) : null;
    this.input = stream == null ? null : enlarged(stream);
    Socket socket = stream == null ? null : stream.getSocket();
    boolean plain = socket != null && socket.getClass() == Socket.class;
    this.plainSocket = plain && SystemUtils.IS_OS_LINUX ? socket : null;
  }

  /** Waits for a message, and hands on all that have arrived. Returns false at the end. */
  boolean read(Receiver receiver) throws SQLException {
    byte[] first = copy.readFromCopy();
    if (first == null) {
      return false;
    }
    receiver.accept(first, 0, first.length);
    if (input != null) {
      boolean continues = readBuffered(input, receiver);
      if (continues && ++reads > READS_BEFORE_PAUSES && caughtUp()) {
        LockSupport.parkNanos(PAUSE.toNanos());
      }
    }
    return true;
  }

  private boolean caughtUp() {
    try {
      return plainSocket != null && plainSocket.getInputStream().available() == 0;
    } catch (IOException theNextReadWillFail) {
      return false;
    }
  }

  /** Returns false if another kind of message is next, such as the COPY's end. */
  private static boolean readBuffered(VisibleBufferedInputStream input, Receiver receiver) {
    byte[] bytes = input.getBuffer();
    ByteBuffer lengths = ByteBuffer.wrap(bytes);
    int start = input.getIndex();
    int end = Failable.getAsInt(() -> END.getInt(input));
    int at = start;
    while (end - at >= HEADER_BYTES && bytes[at] == COPY_DATA) {
      // The length counts itself, but not the type.
      int length = lengths.getInt(at + 1);
      if (length < Integer.BYTES || length >= Math.min(end - at, BUFFER_BYTES)) {
        break;
      }
      receiver.accept(bytes, at + HEADER_BYTES, at + 1 + length);
      at += 1 + length;
    }
    int taken = at - start;
    Failable.run(() -> input.skip(taken));
    return at == end || bytes[at] == COPY_DATA;
  }

  private static VisibleBufferedInputStream enlarged(PGStream stream) {
    var input = (VisibleBufferedInputStream) Failable.get(() -> INPUT.get(stream));
    if (input.getBuffer().length < BUFFER_BYTES) {
      Failable.run(() -> BUFFER.set(input, Arrays.copyOf(input.getBuffer(), BUFFER_BYTES)));
    }
    return input;
  }

  private static Field ofInput(String name) {
    return FieldUtils.getDeclaredField(VisibleBufferedInputStream.class, name, true);
  }
}
