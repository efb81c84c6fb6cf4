package dev.eachbatch.internal.spark.compat;

import dev.eachbatch.internal.common.Errors;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.commons.text.StringEscapeUtils;
import org.apache.hadoop.util.VersionInfo;

/** Fetches Maven packages as spark-submit does, and names those that fit this Spark. */
public final class Packages {
  static final String ICEBERG = "1.12.0";
  static final String DELTA = "4.4.1";
  static final String DELTA_FOR_SPARK_3 = "3.3.3";
  private static final String IVY_SETTINGS = "spark.jars.ivySettings";

  /**
   * Spark asks Maven's local repository first, and fails if that has a POM without its jar, as is
   * common after a build. Here it is asked last. Ivy's cache notes each file's resolver, so Central
   * has Spark's name for it.
   */
  private static final String REPOSITORIES =
      """
      <ivysettings>
        <settings defaultResolver="eachbatch"/>
        <resolvers>
          <chain name="eachbatch" returnFirst="true">
            <ibiblio name="central" m2compatible="true" %s/>
            <ibiblio name="eachbatch-local" m2compatible="true" root="%s"/>
          </chain>
        </resolvers>
      </ivysettings>""";

  private Packages() {}

  public static String iceberg() {
    return iceberg(
        org.apache.spark.package$.MODULE$.SPARK_VERSION(),
        scala.util.Properties.versionNumberString());
  }

  public static String delta() {
    return delta(
        org.apache.spark.package$.MODULE$.SPARK_VERSION(),
        scala.util.Properties.versionNumberString());
  }

  public static String hadoopAws() {
    return "org.apache.hadoop:hadoop-aws:" + VersionInfo.getVersion();
  }

  /**
   * Returns the jars of these comma-separated packages and of their dependencies, as URLs. The
   * settings are Spark's, by name.
   */
  public static List<String> fetch(String packages, Map<String, String> settings) {
    try {
      return Seqs.items(
              Seqs.call(
                  org.apache.spark.util.DependencyUtils$.MODULE$,
                  "resolveMavenDependencies",
                  true,
                  settings.getOrDefault("spark.jars.excludes", ""),
                  packages,
                  settings.getOrDefault("spark.jars.repositories", ""),
                  settings.getOrDefault("spark.jars.ivy", ""),
                  scala.Option.apply(
                      settings.containsKey(IVY_SETTINGS)
                          ? settings.get(IVY_SETTINGS)
                          : ownSettings())),
              String.class)
          .stream()
          .map(path -> new File(path.replaceFirst("^file:", "")).toURI().toString())
          .toList();
    } catch (Exception e) {
      throw Errors.configuration(
          "Cannot fetch %s: %s. Check the names and the network. For a mirror, give --conf spark.jars.repositories=URL.",
          packages, e.getMessage());
    }
  }

  static String iceberg(String spark, String scala) {
    return "org.apache.iceberg:iceberg-spark-runtime-%s_%s:%s"
        .formatted(supported(spark, "Iceberg"), minor(scala), ICEBERG);
  }

  static String delta(String spark, String scala) {
    return supported(spark, "Delta").startsWith("3.")
        ? "io.delta:delta-spark_%s:%s".formatted(minor(scala), DELTA_FOR_SPARK_3)
        : "io.delta:delta-spark_%s_%s:%s".formatted(minor(spark), minor(scala), DELTA);
  }

  /** Writes Ivy's settings, with the mirror that Spark would use, and returns their path. */
  private static String ownSettings() throws IOException {
    String mirror =
        Optional.ofNullable(System.getenv("DEFAULT_ARTIFACT_REPOSITORY"))
            .map(url -> "root=\"" + StringEscapeUtils.escapeXml10(url) + "\"")
            .orElse("");
    String local = Path.of(System.getProperty("user.home"), ".m2", "repository").toUri().toString();
    Path file = Files.createTempFile("eachbatch-ivy-", ".xml");
    file.toFile().deleteOnExit();
    return Files.writeString(
            file, REPOSITORIES.formatted(mirror, StringEscapeUtils.escapeXml10(local)))
        .toString();
  }

  private static String supported(String spark, String format) {
    Errors.refuse(
        !List.of("3.5", "4.0", "4.1").contains(minor(spark)),
        "eachbatch knows no build of %s for Spark %s. Run: pip install 'pyspark<4.2'. Or name a build with --packages.",
        format,
        spark);
    return minor(spark);
  }

  private static String minor(String version) {
    return version.replaceFirst("^(\\d+\\.\\d+).*", "$1");
  }
}
