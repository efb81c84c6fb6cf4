package dev.eachbatch.internal.postgres.connection;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.eachbatch.internal.common.Errors;
import java.io.IOException;
import java.sql.SQLException;
import org.jspecify.annotations.Nullable;
import org.postgresql.core.BaseConnection;
import org.postgresql.core.PGStream;
import org.postgresql.core.v3.QueryExecutorImpl;
import org.postgresql.util.PSQLException;
import org.postgresql.util.ServerErrorMessage;

/**
 * One query in PostgreSQL's extended protocol, on pgjdbc's socket, with its rows left in binary.
 * pgjdbc gives raw rows only for COPY, which costs the server a tenth more than a SELECT.
 *
 * <p>It runs inside a transaction, and a failure drops the connection. So pgjdbc's idea of the
 * connection's state stays true.
 */
final class BinaryQuery {
  static final byte DATA_ROW = 'D';

  private static final byte BINARY = 1;

  private final QueryExecutorImpl driver;
  private final PGStream stream;
  private final boolean detailed;
  private String completion = "";
  private @Nullable SQLException failure;

  BinaryQuery(BaseConnection connection, PGStream stream) {
    this.driver = (QueryExecutorImpl) connection.getQueryExecutor();
    this.detailed = connection.getLogServerErrorDetail();
    this.stream = stream;
  }

  /**
   * Sends the query. Strings come in binary too: the text format is a little cheaper, but ends a
   * damaged value at its first zero byte.
   */
  void send(String sql) throws SQLException {
    // The statement and the portal have no name and no parameters, and no limit on the rows.
    try {
      message('P', ("\0" + sql + "\0\0\0").getBytes(UTF_8));
      message('B', new byte[] {0, 0, 0, 0, 0, 0, 0, 1, 0, BINARY});
      message('E', new byte[5]);
      message('S', new byte[0]);
      stream.flush();
    } catch (IOException e) {
      throw broken(e);
    }
  }

  /** Waits for the next row. Returns null once the server is ready for another statement. */
  byte @Nullable [] nextRow() throws SQLException {
    try {
      while (true) {
        int type = stream.receiveChar();
        if (type == 'S') {
          driver.receiveParameterStatus();
          continue;
        }
        int length = stream.receiveInteger4() - Integer.BYTES;
        if (length < 0 || "DCEZ12NA".indexOf(type) < 0) {
          throw new IOException("unexpected message " + type + " of length " + length);
        }
        byte[] body = stream.receive(length);
        switch (type) {
          case DATA_ROW -> {
            return body;
          }
          case 'C' -> completion = new String(body, UTF_8).trim();
          case 'E' ->
              failure =
                  new PSQLException(new ServerErrorMessage(new String(body, UTF_8)), detailed);
          case 'Z' -> {
            if (failure != null) {
              throw failure;
            }
            return null;
          }
          default -> {
            // An acknowledgement, a notice or a notification.
          }
        }
      }
    } catch (IOException e) {
      // After a FATAL error, the server hangs up.
      throw failure == null ? broken(e) : failure;
    }
  }

  /** Fails unless the server has said that it sent so many rows. */
  void requireComplete(long rows) {
    if (!completion.equals("SELECT " + rows)) {
      throw Errors.internal("%d rows have come, but the server says \"%s\".", rows, completion);
    }
  }

  private void message(char type, byte[] body) throws IOException {
    stream.sendChar(type);
    stream.sendInteger4(Integer.BYTES + body.length);
    stream.send(body);
  }

  private static SQLException broken(IOException cause) {
    return new SQLException("The connection failed while rows were fetched", "08006", cause);
  }
}
