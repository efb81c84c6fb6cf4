package dev.eachbatch.internal.postgres.connection;

import java.io.IOException;
import java.lang.reflect.Field;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;
import org.apache.commons.lang3.ObjectUtils;
import org.apache.commons.lang3.SystemUtils;
import org.apache.commons.lang3.function.Failable;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.jspecify.annotations.Nullable;
import org.postgresql.core.BaseConnection;
import org.postgresql.core.PGStream;
import org.postgresql.core.VisibleBufferedInputStream;

/**
 * The rows of one {@link BinaryQuery}. It waits for one row, and takes those that came with it
 * straight from pgjdbc's buffer, with no call and no array for each.
 */
public final class RowStream {
  /** Takes one row: its number of fields, and then the length and the bytes of each. */
  public interface Receiver {
    /** The array may be kept only if the row is all of it, as one of over 128 KiB is. */
    void accept(byte[] bytes, int from, int to);
  }

  /** Java reads no more than this from a socket at once. */
  private static final int BUFFER_BYTES = 128 << 10;

  /**
   * The server sends 8 KB at a time, and waking for each costs both sides more than reading it. So
   * a long stream pauses when it has caught up, and then takes several at once.
   */
  private static final Duration PAUSE = Duration.ofNanos(500_000);

  private static final int READS_BEFORE_PAUSES = 4;

  private static final int HEADER_BYTES = 5;
  private static final Field INPUT = FieldUtils.getDeclaredField(PGStream.class, "pgInput", true);
  private static final Field BUFFER = ofInput("buffer");
  private static final Field END = ofInput("endIndex");

  /**
   * A cluster's own pgjdbc may be a later one that lacks these fields. Then rows come one by one.
   */
  private static final boolean KNOWN_DRIVER = ObjectUtils.allNotNull(INPUT, BUFFER, END);

  private final BinaryQuery query;
  private final @Nullable VisibleBufferedInputStream input;

  /** Present if it tells what has arrived, as TLS does not, and the system's timer is fine. */
  private final @Nullable Socket plainSocket;

  private long reads;
  private long rows;
  private boolean ended;

  /** Starts a query. */
  RowStream(BaseConnection connection, String sql) throws SQLException {
    PGStream stream = Connections.stream(connection);
    this.query = new BinaryQuery(connection, stream);
    this.input = KNOWN_DRIVER ? enlarged(stream) : null;
    boolean plain = stream.getSocket().getClass() == Socket.class;
    this.plainSocket = plain && SystemUtils.IS_OS_LINUX ? stream.getSocket() : null;
    query.send(sql);
  }

  /** Whether the connection is free for another statement. */
  boolean ended() {
    return ended;
  }

  /** Waits for a row, and hands on all that have arrived. Returns false at the end. */
  boolean read(Receiver receiver) throws SQLException {
    byte[] first = query.nextRow();
    if (first == null) {
      query.requireComplete(rows);
      ended = true;
      return false;
    }
    receiver.accept(first, 0, first.length);
    rows++;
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

  /** Returns false if another kind of message is next, such as the end. */
  private boolean readBuffered(VisibleBufferedInputStream input, Receiver receiver) {
    byte[] bytes = input.getBuffer();
    ByteBuffer lengths = ByteBuffer.wrap(bytes);
    int start = input.getIndex();
    int end = Failable.getAsInt(() -> END.getInt(input));
    int at = start;
    while (end - at >= HEADER_BYTES && bytes[at] == BinaryQuery.DATA_ROW) {
      // The length counts itself, but not the type.
      int length = lengths.getInt(at + 1);
      if (length < Integer.BYTES || length >= Math.min(end - at, BUFFER_BYTES)) {
        break;
      }
      receiver.accept(bytes, at + HEADER_BYTES, at + 1 + length);
      at += 1 + length;
      rows++;
    }
    int taken = at - start;
    Failable.run(() -> input.skip(taken));
    return at == end || bytes[at] == BinaryQuery.DATA_ROW;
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
