package dev.eachbatch.it.postgres.connection;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.StallingProxy;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.security.KeyStore;
import java.util.Base64;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TlsIT {
  @Test
  void verifiedTlsWithScram(@TempDir Path directory) throws Exception {
    try (Cluster server = new Cluster(directory.resolve("data"))) {
      server.restart(TlsIT::requireTls);
      try (Schema db = new Schema(server.url())) {
        db.numbers(100);
        db.role("p@ss w+rd/%");
        db.run("GRANT SELECT ON t TO " + db.name() + "_reader");
        String url =
            "url=postgres://%s_reader:%%s@localhost:%d/postgres?sslmode=verify-full&currentSchema=%s"
                .formatted(db.name(), server.port(), db.name());
        String right = url.replace("%s", "p%40ss%20w+rd%2F%25");
        String root = "SSLRootCert=" + directory.resolve("data/server.crt");
        String secure = "where=(SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid())";
        assertEachOnce(
            db.read(right, root, secure, "channelBinding=require", "batchRows=10", "snapshot=true"),
            100);
        assertThat(failure(() -> db.read(url.replace("%s", "wrong-one"), root)))
            .isEqualTo(
                "Cannot connect to localhost:%d/postgres: password authentication failed for user \"%s_reader\"."
                    .formatted(server.port(), db.name()));
        assertThat(failure(() -> db.read(right.replace("verify-full", "disable"))))
            .contains("pg_hba.conf");

        // Closing a TLS socket waits for the write that is stuck in it.
        db.run("ALTER TABLE t ADD pad text");
        try (StallingProxy proxy = new StallingProxy(db.url())) {
          proxy.stallAfter(500_000);
          spark()
              .range(101, 1001, 1, 1)
              .selectExpr("int(id) AS n", "repeat('x', 20000) AS pad")
              .write()
              .format("eachbatch")
              .options(db.options(proxy.option(), "sslmode=require", "statementTimeout=1s"))
              .mode("append")
              .save();
          assertThat(proxy.hasStalled()).isTrue();
          assertThat(db.number("SELECT count(*) FROM t")).isEqualTo(1000);
        }
      }
    }
  }

  private static void requireTls(Path data) throws Exception {
    Path store = data.resolve("server.p12");
    Process keytool =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "keytool").toString(),
                "-genkeypair",
                "-keyalg",
                "RSA",
                "-alias",
                "server",
                "-dname",
                "CN=localhost",
                "-ext",
                "SAN=dns:localhost",
                "-storepass",
                "changeit",
                "-keystore",
                store.toString())
            .start();
    assertThat(keytool.waitFor()).isZero();
    KeyStore keys = KeyStore.getInstance(store.toFile(), "changeit".toCharArray());
    pem(data.resolve("server.crt"), "CERTIFICATE", keys.getCertificate("server").getEncoded());
    pem(
        data.resolve("server.key"),
        "PRIVATE KEY",
        keys.getKey("server", "changeit".toCharArray()).getEncoded());
    Files.writeString(
        data.resolve("postgresql.auto.conf"),
        "ssl = on\npassword_encryption = 'scram-sha-256'\n",
        StandardOpenOption.APPEND);
    Files.writeString(
        data.resolve("pg_hba.conf"),
        "host all postgres samehost trust\nhostssl all all samehost scram-sha-256\n");
  }

  private static void pem(Path file, String label, byte[] bytes) throws IOException {
    Files.writeString(
        file,
        "-----BEGIN %s-----\n%s\n-----END %s-----\n"
            .formatted(label, Base64.getMimeEncoder().encodeToString(bytes), label));
    Files.setPosixFilePermissions(file, PosixFilePermissions.fromString("rw-------"));
  }
}
