package dev.eachbatch.internal.copy.parquet.spark.file;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import org.apache.parquet.bytes.BytesInput;
import org.apache.parquet.hadoop.CodecFactory;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;
import org.xerial.snappy.Snappy;

/**
 * Compresses pages with Snappy, in two buffers that it reuses. Parquet's own compressor allocates
 * for each page, and copies it four times.
 */
@SuppressWarnings("deprecation") // Spark 3.5's Parquet takes no other kind of compressor.
final class SnappyPages extends CodecFactory.BytesCompressor {
  private final Page page = new Page();
  private byte[] compressed = {};

  /** The result is valid until the next call. */
  @Override
  public BytesInput compress(BytesInput bytes) throws IOException {
    page.reset();
    bytes.writeAllTo(page);
    int most = Snappy.maxCompressedLength(page.size());
    compressed = compressed.length < most ? new byte[most] : compressed;
    return BytesInput.from(
        compressed, 0, Snappy.compress(page.array(), 0, page.size(), compressed, 0));
  }

  @Override
  public CompressionCodecName getCodecName() {
    return CompressionCodecName.SNAPPY;
  }

  @Override
  public void release() {}

  private static final class Page extends ByteArrayOutputStream {
    byte[] array() {
      return buf;
    }
  }
}
