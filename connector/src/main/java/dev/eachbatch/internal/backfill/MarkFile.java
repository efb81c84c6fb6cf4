package dev.eachbatch.internal.backfill;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.backfill.ledger.CensusSql;
import dev.eachbatch.internal.common.Errors;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.StandardOpenOption;
import java.util.Arrays;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.commons.io.IOUtils;
import org.jspecify.annotations.Nullable;

/**
 * The marks of a {@link Tally}, in a temporary file on the driver. The file is made once a buffer
 * has filled.
 */
final class MarkFile implements AutoCloseable {
  private static final int BUFFER_BYTES = 1 << 17;

  private final ByteBuffer buffer = ByteBuffer.allocate(BUFFER_BYTES);
  private @Nullable FileChannel file;
  private long fullBuffers;

  void add(long mark) {
    if (buffer.putLong(mark).hasRemaining()) {
      return;
    }
    try {
      if (file == null) {
        file =
            FileChannel.open(
                Files.createTempFile("eachbatch-", ".marks"),
                StandardOpenOption.READ,
                StandardOpenOption.WRITE,
                StandardOpenOption.DELETE_ON_CLOSE);
      }
      IOUtils.write(buffer.array(), Channels.newOutputStream(file.position(file.size())));
    } catch (IOException e) {
      throw failure(e);
    }
    buffer.clear();
    fullBuffers++;
  }

  /** Returns the marks in their order, a buffer at a time. */
  Stream<long[]> chunks() {
    return LongStream.rangeClosed(0, fullBuffers).mapToObj(this::chunk);
  }

  long[] sorted() {
    return chunks().flatMapToLong(Arrays::stream).sorted().toArray();
  }

  @Override
  public void close() {
    IOUtils.closeQuietly(file);
  }

  private long[] chunk(long number) {
    ByteBuffer bytes = buffer.duplicate();
    if (file != null && number < fullBuffers) {
      bytes = ByteBuffer.allocate(BUFFER_BYTES);
      try {
        IOUtils.readFully(file.position(number * BUFFER_BYTES), bytes);
      } catch (IOException e) {
        throw failure(e);
      }
    }
    return CensusSql.marks(bytes.flip());
  }

  private static EachBatchException failure(IOException cause) {
    return Errors.unavailable(
        "A backfill cannot use a temporary file in %s: %s. Make room there, and run it again.",
        System.getProperty("java.io.tmpdir"), cause);
  }
}
