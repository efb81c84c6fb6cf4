package dev.eachbatch.it;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.examples.Recipes;
import dev.eachbatch.it.fixture.Manual;
import dev.eachbatch.it.fixture.Manual.Example;
import java.io.IOException;
import java.lang.reflect.Modifier;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Checks the manual's quotes and links. ExamplesIT and PythonIT run its examples. */
class ManualIT {
  @Test
  void thePythonExamplesAreTheCellsOfTheRecipes() {
    String recipes = Manual.read(Manual.PYTHON).replaceAll("  # type: ignore.*", "");
    List<Example> examples = Manual.examples("python");
    assertThat(matches(Manual.CELL.pattern(), recipes))
        .containsExactlyElementsOf(examples.stream().map(Example::page).toList());
    assertThat(Manual.CELL.splitAsStream(recipes).skip(1).map(String::strip))
        .containsExactlyElementsOf(examples.stream().map(Example::code).toList());
  }

  @Test
  void theJavaExamplesQuoteRecipesThatAreRun() {
    String recipes =
        Manual.read("examples/src/main/java/dev/eachbatch/examples/Recipes.java")
            .replaceAll("\\s", "");
    assertThat(Manual.examples("java"))
        .isNotEmpty()
        .allMatch(example -> recipes.contains(example.code().replaceAll("\\s", "")));

    String test = Manual.read("src-it/src/test/java/dev/eachbatch/it/ExamplesIT.java");
    assertThat(Recipes.class.getDeclaredMethods())
        .filteredOn(method -> Modifier.isPublic(method.getModifiers()))
        .allMatch(method -> test.contains("Recipes." + method.getName() + "("));
  }

  @Test
  void onlyOutputThatATestComparesIsShown() {
    assertThat(Manual.examples())
        .filteredOn(example -> !example.output().isEmpty())
        .allMatch(example -> List.of("python", "sql").contains(example.language()));
  }

  @Test
  void theQuotedErrorsAreInTheSource() throws IOException {
    String source;
    try (Stream<Path> files = Files.walk(Manual.ROOT.resolve("connector/src/main"))) {
      source =
          files
              .map(Path::toString)
              .filter(file -> file.endsWith(".java") || file.endsWith(".py"))
              .map(Manual::read)
              .collect(joining())
              // Joins the string literals that a long message is split into.
              .replaceAll("\"\\s*[+\n]\\s*\"", "")
              .replace("\\\"", "\"");
    }
    List<String> quoted = matches("(?m)^> (.*)", Manual.read("docs/troubleshooting.md"));
    assertThat(quoted.stream().flatMap(Pattern.compile("…")::splitAsStream).map(String::strip))
        .isNotEmpty()
        .allMatch(source::contains);
  }

  @Test
  void everyRelativeLinkResolves() {
    assertThat(Manual.pages())
        .allSatisfy(
            page ->
                assertThat(matches("]\\((?!https?:)([^)]+)\\)", Manual.prose(page)))
                    .as(page)
                    .allMatch(link -> resolves(page, link)));
  }

  @Test
  void theReadmeListsEveryPage() {
    String readme = Manual.read("README.md");
    assertThat(Manual.pages())
        .allMatch(page -> page.equals("README.md") || readme.contains("](" + page + ")"));
  }

  @Test
  void theIndexListsEveryPage() {
    String index = Manual.read("docs/README.md");
    assertThat(Manual.pages())
        .filteredOn(page -> !page.endsWith("README.md"))
        .allMatch(page -> index.contains("](" + Path.of(page).getFileName() + ")"));
  }

  private static boolean resolves(String page, String link) {
    String[] parts = link.split("#", 2);
    Path from = Manual.ROOT.resolve(page);
    Path target = parts[0].isEmpty() ? from : from.resolveSibling(parts[0]);
    return Files.exists(target) && (parts.length == 1 || anchors(target).contains(parts[1]));
  }

  /** Returns the anchors that GitHub makes from the page's headings. */
  private static List<String> anchors(Path page) {
    return matches("(?m)^#+ (.*)", Manual.prose(page.toString())).stream()
        .map(title -> title.toLowerCase(Locale.ROOT).replaceAll("[^\\w -]", "").replace(' ', '-'))
        .toList();
  }

  private static List<String> matches(String pattern, String text) {
    return Pattern.compile(pattern).matcher(text).results().map(match -> match.group(1)).toList();
  }
}
