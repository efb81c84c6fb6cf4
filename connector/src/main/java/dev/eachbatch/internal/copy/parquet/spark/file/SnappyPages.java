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
  /** A larger page is left to Parquet's compressor, whose buffers are off the heap. */
  private static final int MOST_BYTES = 4 << 20;

  private final CodecFactory.BytesCompressor usual;
  private final Page page = new Page();
  private byte[] compressed = {};

  SnappyPages(CodecFactory.BytesCompressor usual) {
    this.usual = usual;
  }

  /** The result is valid until the next call. */
  @Override
  public BytesInput compress(BytesInput bytes) throws IOException {
    if (bytes.size() > MOST_BYTES) {
      return usual.compress(bytes);
    }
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
