package dev.eachbatch.cli;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.spark.compat.Packages;
import java.io.File;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.stream.Stream;
import org.apache.commons.lang3.StringUtils;

/**
 * The settings and the packages that a command's Spark needs. A setting that the user has given is
 * never replaced.
 */
final class SparkSetup {
  private static final String S3A = "org.apache.hadoop.fs.s3a.";

  private final Map<String, String> settings = new HashMap<>();
  private final List<String> packages = new ArrayList<>();

  /** Begins with spark-submit's settings, and then the command's own. */
  SparkSetup(Map<String, String> given, String wanted) {
    System.getProperties().stringPropertyNames().stream()
        .filter(name -> name.startsWith("spark."))
        .forEach(name -> settings.put(name, System.getProperty(name)));
    settings.putAll(given);
    Stream.of(wanted, given.getOrDefault("spark.jars.packages", ""))
        .map(StringUtils::deleteWhitespace)
        .filter(list -> !list.isEmpty())
        .forEach(packages::add);
  }

  Map<String, String> settings() {
    return settings;
  }

  /** The packages to fetch, with commas between; empty if Spark has all that it needs. */
  String packages() {
    return String.join(",", packages);
  }

  /** Makes the folder an Iceberg catalog named lake, which is also the default catalog. */
  void iceberg(String folder) {
    need("org.apache.iceberg.spark.SparkCatalog", "iceberg-spark", Packages::iceberg);
    set("spark.sql.catalog.lake", "org.apache.iceberg.spark.SparkCatalog");
    set("spark.sql.catalog.lake.type", "hadoop");
    set("spark.sql.catalog.lake.warehouse", absolute(folder));
    set("spark.sql.defaultCatalog", "lake");
  }

  void delta(String folder) {
    need("io.delta.sql.DeltaSparkSessionExtension", "delta-spark", Packages::delta);
    settings.merge(
        "spark.sql.extensions",
        "io.delta.sql.DeltaSparkSessionExtension",
        (own, delta) -> own.contains(delta) ? own : own + "," + delta);
    set("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog");
    set("spark.sql.warehouse.dir", absolute(folder));
  }

  /**
   * Sets S3 up as AWS's own tools would, if this path or a setting leads there. Hadoop itself reads
   * only the variables of the keys.
   */
  void s3(String path, Map<String, String> environment) {
    if (Stream.concat(Stream.of(path), settings.values().stream())
        .noneMatch(text -> text.strip().matches("(?is)s3a?://.*"))) {
      return;
    }
    // Iceberg's own AWS bundle has another version of the SDK than hadoop-aws needs.
    if (!packages().contains("iceberg-aws")) {
      need(S3A + "S3AFileSystem", "hadoop-aws", Packages::hadoopAws);
    }
    if (has(S3A + "S3AFileSystem") && !has("com.amazon.ws.emr.hadoop.fs.EmrFileSystem")) {
      set("spark.hadoop.fs.s3.impl", S3A + "S3AFileSystem");
    }
    first(environment, "AWS_REGION", "AWS_DEFAULT_REGION")
        .ifPresent(region -> set("spark.hadoop.fs.s3a.endpoint.region", region));
    first(environment, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
        .ifPresent(
            endpoint -> {
              set("spark.hadoop.fs.s3a.endpoint", endpoint);
              set("spark.hadoop.fs.s3a.path.style.access", "true");
            });
    // Under spark-submit, the cluster's own Hadoop configuration may name a provider.
    if (!environment.containsKey("AWS_ACCESS_KEY_ID")
        && !settings.containsKey("spark.submit.deployMode")) {
      Stream.of(
              "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider",
              "com.amazonaws.auth.DefaultAWSCredentialsProviderChain")
          .filter(SparkSetup::has)
          .findFirst()
          .ifPresent(
              chain ->
                  set(
                      "spark.hadoop.fs.s3a.aws.credentials.provider",
                      String.join(
                          ",",
                          S3A + "TemporaryAWSCredentialsProvider",
                          S3A + "SimpleAWSCredentialsProvider",
                          chain)));
    }
  }

  /** Has Spark send these comma-separated jars to its executors. */
  void ship(String jars) {
    if (!settings.getOrDefault("spark.master", "local").matches("local(\\[.*)?")) {
      settings.merge("spark.jars", jars, (own, more) -> own.isBlank() ? more : own + "," + more);
    }
  }

  private void need(String className, String artifact, Supplier<String> fitting) {
    if (!has(className) && !packages().contains(artifact)) {
      packages.add(fitting.get());
    }
  }

  private void set(String name, String value) {
    settings.putIfAbsent(name, value);
  }

  private static boolean has(String className) {
    return SparkSetup.class.getResource("/" + className.replace('.', '/') + ".class") != null;
  }

  private static Optional<String> first(Map<String, String> environment, String... names) {
    return Stream.of(names)
        .map(name -> environment.getOrDefault(name, "").strip())
        .filter(value -> !value.isEmpty())
        .findFirst();
  }

  /** A table's metadata holds its paths, which must not depend on the working directory. */
  private static String absolute(String folder) {
    if (folder.isBlank()) {
      throw new EachBatchException(
          "The folder's path is empty. Give one, such as /data/lake or s3://lake/shop.");
    }
    return folder.strip().matches("(?s)\\w+:/.*")
        ? folder.strip()
        : new File(
                folder
                    .strip()
                    .replaceFirst(
                        "^~(?=/|$)", Matcher.quoteReplacement(System.getProperty("user.home"))))
            .toPath()
            .toAbsolutePath()
            .normalize()
            .toString();
  }
}
