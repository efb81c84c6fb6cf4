package dev.eachbatch;

import static com.tngtech.archunit.base.DescribedPredicate.describe;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.belongToAnyOf;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideInAnyPackage;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.library.dependencies.SlicesRuleDefinition.slices;
import static java.util.stream.Collectors.toSet;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.base.DescribedPredicate;
import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.domain.JavaModifier;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.json.JsonFields;
import dev.eachbatch.internal.options.Durations;
import dev.eachbatch.internal.spark.compat.Packages;
import dev.eachbatch.internal.spark.compat.SparkStart;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.sql.SparkSessionExtensionsProvider;
import org.apache.spark.sql.connector.catalog.TableProvider;
import org.junit.jupiter.api.Test;

/** Holds the code to the table of packages in docs/architecture.md. */
class ArchitectureTest {
  private static final String INTERNAL = "dev.eachbatch.internal.";
  private static final JavaClasses CLASSES =
      new ClassFileImporter()
          .withImportOption(new ImportOption.DoNotIncludeTests())
          .importPackages("dev.eachbatch");
  private static final Set<String> PACKAGES =
      CLASSES.stream().map(JavaClass::getPackageName).collect(toSet());

  /** The packages of the table, in its order. */
  private static final List<String> ORDER = order();

  private static List<String> order() {
    try {
      String page = Files.readString(Path.of("../docs/architecture.md"));
      return StringUtils.substringBetween(page + "\n", "| Package | Holds |", "\n\n")
          .lines()
          .flatMap(
              row ->
                  Pattern.compile("`([a-z.]+)`")
                      .matcher(StringUtils.substringBefore(row, " | "))
                      .results())
          .map(name -> name.group(1).startsWith("dev.") ? name.group(1) : INTERNAL + name.group(1))
          .toList();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** The place in the table of a package, or of the feature that it is a part of. */
  private static int rank(String name) {
    return ORDER.contains(name) || !name.startsWith(INTERNAL)
        ? ORDER.indexOf(name)
        : rank(StringUtils.substringBeforeLast(name, "."));
  }

  private static List<Path> sources(String folder, int depth) throws IOException {
    try (Stream<Path> files =
        Files.walk(Path.of("src/main/java", folder.replace('.', '/')), depth)) {
      return files.filter(file -> file.toString().endsWith(".java")).toList();
    }
  }

  private static long lines(String folder) throws IOException {
    long lines = 0;
    for (Path file : sources(folder, Integer.MAX_VALUE)) {
      lines += Files.readAllLines(file).size();
    }
    return lines;
  }

  @Test
  void noPackageIsLarge() throws IOException {
    for (String name : PACKAGES) {
      assertThat(sources(name, 1)).as(name).hasSizeLessThanOrEqualTo(30);
    }
    assertThat(lines(INTERNAL + "spark")).isLessThan(lines("dev") * 15 / 100);
  }

  @Test
  void eachPackageIsInTheTableAndSaysItsJob() {
    assertThat(PACKAGES.stream().map(name -> ORDER.get(rank(name)))).hasSameElementsAs(ORDER);
    for (String name : PACKAGES) {
      assertThat(Path.of("src/main/java", name.replace('.', '/'), "package-info.java"))
          .content()
          .startsWith("/**");
    }
  }

  @Test
  void aPackageUsesOnlyThoseBeforeIt() {
    for (String name : PACKAGES) {
      String[] barred =
          PACKAGES.stream().filter(other -> rank(other) > rank(name)).toArray(String[]::new);
      noClasses()
          .that()
          .resideInAPackage(name)
          .should()
          .dependOnClassesThat(
              resideInAnyPackage(barred)
                  .and(DescribedPredicate.not(belongToAnyOf(EachBatchException.class))))
          .check(CLASSES);
    }
  }

  @Test
  void thereIsNoCycle() {
    slices()
        .matching("dev.(**)")
        .should()
        .beFreeOfCycles()
        .ignoreDependency(DescribedPredicate.alwaysTrue(), belongToAnyOf(EachBatchException.class))
        .check(CLASSES);
  }

  @Test
  void onlyTheGlueAndTheCodecsMentionSpark() {
    noClasses()
        .that()
        .resideInAPackage(INTERNAL + ".")
        .and()
        .resideOutsideOfPackages(INTERNAL + "postgres.types..", "..spark..")
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage("..spark..", INTERNAL + "postgres.types..")
        .check(CLASSES);
  }

  @Test
  void onlyCompatTouchesSparksInternals() {
    // Spark's public API; and the values and errors that DataSource V2's own methods pass.
    String open =
        "org\\.apache\\.spark\\.(SparkContext|SparkThrowable|TaskContext|broadcast\\.Broadcast|api\\.java\\..*"
            + "|scheduler\\.(SparkListener\\w*|StageInfo|TaskInfo|Job\\w+)|util\\.(Task(Completion|Failure)Listener|sketch\\..*)"
            + "|sql\\.([A-Z][\\w$]+|functions|catalog\\.Catalog|(api\\.java|connector|sources|types|util|vectorized)\\..*)"
            + "|sql\\.catalyst\\.(InternalRow|util\\.(Array|Map)Data|analysis\\.NoSuch\\w+Exception)"
            + "|unsafe\\.types\\.UTF8String)";
    noClasses()
        .that()
        .resideOutsideOfPackages(INTERNAL + "spark.compat", INTERNAL + "copy.lake.spark.delta")
        .should()
        .dependOnClassesThat(
            describe(
                "are internal to Spark",
                type -> {
                  String name = type.getBaseComponentType().getName();
                  return name.startsWith("org.apache.spark.") && !name.matches(open);
                }))
        .check(CLASSES);
  }

  @Test
  void theCommandUsesOnlyThePublicApi() {
    noClasses()
        .that()
        .resideInAPackage("dev.eachbatch.cli")
        .should()
        .dependOnClassesThat(
            resideInAnyPackage(INTERNAL + ".")
                .and(
                    DescribedPredicate.not(
                        belongToAnyOf(
                            Durations.class,
                            AnyCase.class,
                            JsonFields.class,
                            Packages.class,
                            SparkStart.class))))
        .check(CLASSES);
  }

  @Test
  void fewPackagesMentionJdbc() {
    noClasses()
        .that()
        .resideInAPackage("dev.eachbatch.internal..")
        .and()
        .resideOutsideOfPackages(
            INTERNAL + "postgres.connection", INTERNAL + "read", INTERNAL + "backfill..")
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage("java.sql..", "javax.sql..", "org.postgresql..")
        .check(CLASSES);
  }

  @Test
  void aClassIsPublicOnlyIfAnotherPackageUsesIt() {
    assertThat(
            CLASSES.stream()
                .filter(
                    type -> type.getPackageName().startsWith(INTERNAL) && type.isTopLevelClass())
                .filter(
                    type -> type.getModifiers().contains(JavaModifier.PUBLIC) && !usedOutside(type))
                // Spark loads these by name.
                .filter(type -> !type.isAssignableTo(TableProvider.class))
                .filter(type -> !type.isAssignableTo(SparkSessionExtensionsProvider.class))
                .map(JavaClass::getSimpleName))
        .isEmpty();
  }

  /** Whether another package uses the class, or a class inside it. */
  private static boolean usedOutside(JavaClass outer) {
    return CLASSES.stream()
        .filter(type -> type.equals(outer) || type.getName().startsWith(outer.getName() + "$"))
        .flatMap(type -> type.getDirectDependenciesToSelf().stream())
        .anyMatch(use -> !use.getOriginClass().getPackage().equals(outer.getPackage()));
  }
}
