package dev.eachbatch.internal.postgres.connection;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.eachbatch.EachBatchException.Kind;
import java.io.IOException;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.commons.lang3.StringUtils;
import org.jspecify.annotations.Nullable;

/**
 * Gets a password from a shell command, and keeps it in this JVM until a login is refused. Nothing
 * that the command prints, nor the command itself, reaches an error or a log.
 */
final class PasswordCommand {
  private static final Duration PATIENCE = Duration.ofMinutes(1);
  private static final int LONGEST_OUTPUT = 1 << 16;
  private static final Map<String, PasswordCommand> ALL = new ConcurrentHashMap<>();

  /**
   * A failure with this SQLSTATE is retried, as the service that gives tokens may be out of reach
   * for a moment.
   */
  private static final String TRANSIENT = "08001";

  private final String command;
  private @Nullable String password;

  private PasswordCommand(String command) {
    this.command = command;
  }

  static PasswordCommand of(String command) {
    return ALL.computeIfAbsent(command, PasswordCommand::new);
  }

  /** Logs in with the password that is kept, and once more with a new one if that is refused. */
  Connection logIn(ReconnectingConnection.Call<String, Connection> connect) throws SQLException {
    String first = password(Optional.empty());
    try {
      return connect.on(first);
    } catch (SQLException refusal) {
      String second =
          PostgresException.ofLogin(refusal).kind() == Kind.PERMISSION
              ? password(Optional.of(first))
              : first;
      if (second.equals(first)) {
        throw refusal;
      }
      return connect.on(second);
    }
  }

  /**
   * Runs the command unless a password other than the refused one is kept, so that many threads run
   * it once.
   */
  private synchronized String password(Optional<String> refused) throws SQLException {
    if (password == null || refused.equals(Optional.of(password))) {
      password = null;
      password = run();
    }
    return password;
  }

  private String run() throws SQLException {
    try {
      Process process =
          new ProcessBuilder("sh", "-c", command)
              .redirectError(ProcessBuilder.Redirect.DISCARD)
              .start();
      try {
        process.getOutputStream().close();
        FutureTask<String> output = new FutureTask<>(() -> read(process));
        Timer.now(output);
        return output.get(PATIENCE.toSeconds(), TimeUnit.SECONDS);
      } finally {
        process.descendants().forEach(ProcessHandle::destroyForcibly);
        process.destroyForcibly();
      }
    } catch (ExecutionException e) {
      throw e.getCause() instanceof SQLException failure
          ? failure
          : new SQLException("passwordCommand's output cannot be read", TRANSIENT);
    } catch (TimeoutException e) {
      throw new SQLException("passwordCommand has not ended within a minute", TRANSIENT);
    } catch (IOException e) {
      throw new SQLException("passwordCommand needs the program sh, which cannot be started");
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new SQLException("passwordCommand was interrupted", TRANSIENT);
    }
  }

  private static String read(Process process)
      throws IOException, InterruptedException, SQLException {
    byte[] bytes = process.getInputStream().readNBytes(LONGEST_OUTPUT);
    int code = bytes.length < LONGEST_OUTPUT ? process.waitFor() : 0;
    String output = StringUtils.stripEnd(new String(bytes, UTF_8), "\r\n");
    if (code == 126 || code == 127) {
      throw new SQLException(
          "the program of passwordCommand cannot be found or run. It must be on the driver and on every executor");
    } else if (code != 0) {
      throw new SQLException(
          "passwordCommand has ended with exit code %d. Its output is withheld, so run it yourself to see why"
              .formatted(code),
          TRANSIENT);
    } else if (output.lines().count() != 1 || bytes.length == LONGEST_OUTPUT) {
      throw new SQLException("passwordCommand must print the password alone, on one line");
    }
    return output;
  }
}
