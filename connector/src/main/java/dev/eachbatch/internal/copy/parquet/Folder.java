package dev.eachbatch.internal.copy.parquet;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Parallel;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.Serializable;
import java.nio.file.AccessDeniedException;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.zip.CRC32C;
import java.util.zip.CheckedInputStream;
import org.apache.commons.io.IOUtils;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FSError;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.StreamCapabilities;
import org.apache.hadoop.fs.permission.FsPermission;
import org.jspecify.annotations.Nullable;

/** The files under one folder of any Hadoop file system. Names are relative to it. */
public final class Folder implements Serializable {
  private static final long serialVersionUID = 1L;

  /** An object store takes long over each request. */
  private static final int AT_ONCE = 8;

  private final String root;
  private final Map<String, String> settings = new HashMap<>();
  private transient @Nullable Configuration configuration;
  private transient @Nullable FileSystem files;

  /** Work on files. */
  public interface Io<T> {
    T run() throws IOException;
  }

  public Folder(String path, Configuration hadoop) {
    Errors.refuse(
        path.isBlank(),
        "The folder's path is empty. Give one, such as /data/shop or s3a://lake/shop.");
    hadoop.forEach(setting -> settings.put(setting.getKey(), setting.getValue()));
    try {
      Path given = new Path(path.strip());
      root = given.getFileSystem(hadoop).makeQualified(given).toString();
    } catch (IOException | IllegalArgumentException e) {
      throw new EachBatchException(
          "Cannot use the folder %s: %s.".formatted(path, e.getMessage()), e);
    }
  }

  public synchronized Configuration configuration() {
    if (configuration == null) {
      configuration = new Configuration(false);
      settings.forEach(configuration::set);
    }
    return configuration;
  }

  public synchronized FileSystem files() {
    if (files == null) {
      FileSystem found = io(() -> new Path(root).getFileSystem(configuration()));
      files = found instanceof LocalFileSystem ? io(this::localDisk) : found;
    }
    return files;
  }

  public Path path(String name) {
    return name.isEmpty() ? new Path(root) : new Path(root + "/" + name);
  }

  /** Gives a failure its kind. Hadoop reports a full local disk as an Error. */
  public <T> T io(Io<T> work) {
    try {
      return work.run();
    } catch (IOException | FSError e) {
      String reason = ExceptionUtils.getRootCauseMessage(e);
      boolean denied =
          e instanceof AccessDeniedException
              || reason.matches("(?is).*(permission denied|read-only file system|mkdirs failed).*");
      throw new EachBatchException(
          denied ? Kind.PERMISSION : Kind.UNAVAILABLE,
          "Cannot use the files of %s: %s.".formatted(root, reason),
          null,
          e);
    }
  }

  /** It need not exist yet. */
  void requireFolder() {
    for (Path path = path(""); path != null; path = path.getParent()) {
      Path at = path;
      if (io(() -> files().exists(at))) {
        Errors.refuse(
            io(() -> files().getFileStatus(at).isFile()), "%s is a file. Give a folder.", at);
        return;
      }
    }
  }

  public boolean exists(String name) {
    return io(() -> files().exists(path(name)));
  }

  /** Nothing, if there is no such folder. */
  List<FileStatus> list(String name) {
    return io(
        () -> {
          try {
            return List.of(files().listStatus(path(name)));
          } catch (FileNotFoundException e) {
            return List.of();
          }
        });
  }

  public List<String> names(String name) {
    return list(name).stream().map(status -> status.getPath().getName()).sorted().toList();
  }

  Optional<String> read(String name) {
    return opened(name, in -> new String(in.readAllBytes(), UTF_8));
  }

  /** Empty if there is no such file. */
  public Optional<Part.Checksum> checksum(String name) {
    return opened(
        name,
        in -> {
          CRC32C sum = new CRC32C();
          return Part.Checksum.of(
              IOUtils.copyLarge(
                  new CheckedInputStream(in, sum),
                  OutputStream.nullOutputStream(),
                  new byte[1 << 18]),
              sum);
        });
  }

  void write(String name, String text) {
    io(
        () -> {
          try (FSDataOutputStream out = files().create(path(name), true)) {
            out.write(text.getBytes(UTF_8));
            if (out.hasCapability(StreamCapabilities.HSYNC)) {
              out.hsync();
            }
          }
          return true;
        });
  }

  /** Over any file of that name. Only on a local disk is that one step. */
  void move(String from, String to) {
    if (!(files() instanceof RawLocalFileSystem)) {
      delete(to);
    }
    io(
        () -> {
          if (!files().rename(path(from), path(to))) {
            throw new IOException("%s cannot be renamed to %s".formatted(from, to));
          }
          return true;
        });
  }

  /** A file, or a folder that is empty. It need not exist. */
  void delete(String name) {
    io(
        () -> {
          if (!files().delete(path(name), false) && files().exists(path(name))) {
            throw new IOException(name + " cannot be deleted");
          }
          return true;
        });
  }

  void deleteIfEmpty(String folder) {
    if (list(folder).isEmpty()) {
      delete(folder);
    }
  }

  /** Several at a time. */
  static <T> void forEach(Collection<T> items, Consumer<T> action) {
    Parallel.forEach(items, AT_ONCE, action);
  }

  @Override
  public String toString() {
    return root.replaceFirst("^file:", "");
  }

  /**
   * Hadoop's own would keep checksum files, which go stale when a file is replaced, and would run
   * chmod for each file. Here the process's umask applies.
   */
  private FileSystem localDisk() throws IOException {
    FileSystem disk =
        new RawLocalFileSystem() {
          @Override
          public void setPermission(Path path, FsPermission permission) {}
        };
    disk.initialize(disk.getUri(), configuration());
    return disk;
  }

  private interface Reading<T> {
    T of(InputStream in) throws IOException;
  }

  private <T> Optional<T> opened(String name, Reading<T> reading) {
    return io(
        () -> {
          try (InputStream in = files().open(path(name))) {
            return Optional.of(reading.of(in));
          } catch (FileNotFoundException e) {
            // A local file that may not be read gives this too.
            if (files().exists(path(name))) {
              throw e;
            }
            return Optional.empty();
          }
        });
  }
}
