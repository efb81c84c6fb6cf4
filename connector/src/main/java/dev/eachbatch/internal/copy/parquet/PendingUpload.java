package dev.eachbatch.internal.copy.parquet;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.copy.job.Folder;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.OutputStream;
import java.io.Serializable;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.apache.hadoop.fs.BBPartHandle;
import org.apache.hadoop.fs.BBUploadHandle;
import org.apache.hadoop.fs.MultipartUploader;
import org.apache.hadoop.fs.PartHandle;
import org.apache.hadoop.fs.UploadHandle;
import org.apache.hadoop.util.functional.FutureIO;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/**
 * A file whose bytes an object store has, but which no reader sees until the upload is completed.
 * That takes the place of a rename, which would copy every byte. The JSON names are a stored
 * format.
 *
 * @param path where the file will be, relative to the export's folder
 * @param id Hadoop's handle of the upload, in Base64
 * @param chunks its handle of each chunk, in their order
 */
public record PendingUpload(String path, String id, List<String> chunks) implements Serializable {
  /** S3 wants each chunk but the last to have 5 MiB or more, and some stores want them equal. */
  private static final int CHUNK_BYTES = 16 << 20;

  /**
   * The highest number that a chunk can have. A chunk that the completion does not list is dropped.
   */
  private static final int SPARE_CHUNK = 10_000;

  /** Uploads one chunk while the next is being written. */
  public static final class Writer extends OutputStream {
    private final Folder folder;
    private final String path;
    private final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
    private final List<CompletableFuture<PartHandle>> chunks = new ArrayList<>();
    private @Nullable PendingUpload started;

    public Writer(Folder folder, String path) {
      this.folder = folder;
      this.path = path;
    }

    @Override
    public void write(int value) throws IOException {
      write(new byte[] {(byte) value}, 0, 1);
    }

    @Override
    public void write(byte[] bytes, int from, int length) throws IOException {
      for (int done = 0; done < length; ) {
        if (buffer.size() == CHUNK_BYTES) {
          send(false);
        }
        int some = Math.min(length - done, CHUNK_BYTES - buffer.size());
        buffer.write(bytes, from + done, some);
        done += some;
      }
    }

    /** Sends the rest. Closing does not, since a writer is closed after a failure too. */
    public PendingUpload finish() throws IOException {
      send(true);
      List<String> handles = new ArrayList<>();
      for (CompletableFuture<PartHandle> chunk : chunks) {
        handles.add(Base64.getEncoder().encodeToString(FutureIO.awaitFuture(chunk).toByteArray()));
      }
      PendingUpload whole = new PendingUpload(path, requireNonNull(started).id, handles);
      started = null;
      return whole;
    }

    /** Drops what has been sent, unless the upload was finished. */
    public void abortUnlessFinished() {
      Optional.ofNullable(started).ifPresent(upload -> upload.abort(folder));
    }

    private void send(boolean last) throws IOException {
      if (started == null) {
        UploadHandle handle = FutureIO.awaitFuture(uploader(folder).startUpload(folder.path(path)));
        started =
            new PendingUpload(
                path, Base64.getEncoder().encodeToString(handle.toByteArray()), List.of());
      } else {
        FutureIO.awaitFuture(chunks.get(chunks.size() - 1));
      }
      chunks.add(started.put(folder, chunks.size() + 1, last, buffer.toByteArray()));
      buffer.reset();
    }
  }

  /**
   * Whether the store still has the upload, which a lifecycle rule may have removed. Hadoop can
   * tell only by adding a chunk.
   */
  public boolean isOpen(Folder folder) {
    return unlessGone(folder, () -> put(folder, SPARE_CHUNK, false, new byte[1]));
  }

  /**
   * Makes the file appear, and returns whether it is there. It may have appeared before a crash.
   */
  boolean complete(Folder folder) {
    Map<Integer, PartHandle> handles = new HashMap<>();
    chunks.forEach(chunk -> handles.put(handles.size() + 1, BBPartHandle.from(bytes(chunk))));
    return unlessGone(folder, () -> uploader(folder).complete(handle(), folder.path(path), handles))
        || folder.exists(path);
  }

  void abort(Folder folder) {
    quietly(folder, () -> uploader(folder).abort(handle(), folder.path(path)));
  }

  /**
   * Drops the uploads that killed tasks have left in a folder, for which the store would go on
   * charging.
   */
  static void abortAll(Folder folder) {
    quietly(folder, () -> uploader(folder).abortUploadsUnderPath(folder.path("")));
  }

  /** Hadoop 3.4.2 gave putPart one more parameter. */
  @SuppressWarnings("unchecked")
  private CompletableFuture<PartHandle> put(Folder folder, int number, boolean last, byte[] bytes)
      throws IOException {
    List<Object> arguments =
        new ArrayList<>(
            List.of(
                handle(),
                number,
                folder.path(path),
                new ByteArrayInputStream(bytes),
                (long) bytes.length));
    Method putPart =
        Stream.of(MultipartUploader.class.getMethods())
            .filter(method -> method.getName().equals("putPart"))
            .findAny()
            .orElseThrow();
    if (putPart.getParameterCount() > arguments.size()) {
      arguments.add(2, last);
    }
    try {
      return (CompletableFuture<PartHandle>) putPart.invoke(uploader(folder), arguments.toArray());
    } catch (ReflectiveOperationException e) {
      throw new IOException(e);
    }
  }

  private static boolean unlessGone(Folder folder, Folder.Io<CompletableFuture<?>> request) {
    return folder.io(
        () -> {
          try {
            FutureIO.awaitFuture(request.run());
            return true;
          } catch (FileNotFoundException gone) {
            return false;
          }
        });
  }

  /** Runs a clean-up, for which the role may lack the permission. */
  private static void quietly(Folder folder, Folder.Io<CompletableFuture<?>> request) {
    try {
      unlessGone(folder, request);
    } catch (RuntimeException e) {
      LoggerFactory.getLogger(PendingUpload.class).info("Cannot abort an upload to {}.", folder, e);
    }
  }

  private static MultipartUploader uploader(Folder folder) throws IOException {
    return folder.files().createMultipartUploader(folder.path("")).build();
  }

  private UploadHandle handle() {
    return BBUploadHandle.from(bytes(id));
  }

  private static ByteBuffer bytes(String handle) {
    return ByteBuffer.wrap(Base64.getDecoder().decode(handle));
  }
}
