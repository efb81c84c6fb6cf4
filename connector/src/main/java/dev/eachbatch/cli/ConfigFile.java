package dev.eachbatch.cli;

import static java.util.stream.Collectors.toSet;

import com.google.errorprone.annotations.FormatMethod;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.AnyCase;
import java.io.IOException;
import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.apache.commons.lang3.BooleanUtils;
import org.yaml.snakeyaml.DumperOptions;
import org.yaml.snakeyaml.Yaml;
import org.yaml.snakeyaml.error.MarkedYAMLException;
import org.yaml.snakeyaml.error.YAMLException;
import org.yaml.snakeyaml.nodes.MappingNode;
import org.yaml.snakeyaml.nodes.Node;
import org.yaml.snakeyaml.nodes.NodeTuple;
import org.yaml.snakeyaml.nodes.ScalarNode;
import org.yaml.snakeyaml.nodes.SequenceNode;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.ParseResult;

/**
 * Turns a YAML file into flags. A value stays the text that was written, so that NULL is SQL and
 * 010 is no number. No error quotes a value, which may be a password or a salt.
 *
 * @param given the command's own flags, which overrule the file's
 */
record ConfigFile(String file, ParseResult given) {
  /**
   * These flags add to the file's. If one replaced them, hiding one more thing would show the
   * others.
   */
  private static final Set<String> ADDITIVE =
      Set.of("--drop-column", "--exclude-table", "--where", "--index-where");

  List<String> flags() {
    Map<String, OptionSpec> known = new TreeMap<>();
    given.commandSpec().options().stream()
        .filter(
            option ->
                !option.hidden()
                    && !option.usageHelp()
                    && !option.longestName().matches("--config|--verbose"))
        .forEach(option -> known.put(option.longestName().substring(2), option));
    Set<String> seen = new HashSet<>();
    List<String> flags = new ArrayList<>();
    for (NodeTuple entry : entries()) {
      String key =
          text(entry.getKeyNode(), "a key")
              .strip()
              .toLowerCase(Locale.ROOT)
              .replaceFirst("^--", "")
              .replace('_', '-');
      OptionSpec option = known.get(key);
      if (option == null) {
        throw error(
            "has the key \"%s\", which %s does not take. %s",
            key.replaceFirst("(?s)[^\\w-].*", "…"),
            given.commandSpec().name(),
            AnyCase.nearest(key, known.keySet())
                .map("Did you mean %s?"::formatted)
                .orElse("Its keys are: " + String.join(", ", known.keySet()) + "."));
      } else if (!seen.add(key)) {
        throw error("has the key %s twice. Give it once, with a list.", key);
      }
      flags.addAll(flags(option, values(entry.getValueNode(), option)));
    }
    return flags;
  }

  private List<String> flags(OptionSpec option, List<String> values) {
    String flag = option.longestName();
    if (!option.isMultiValue() && values.size() != 1 && !flag.equals("--packages")) {
      throw error("needs one value for %s.", flag.substring(2));
    } else if (option.paramLabel().contains("=")) {
      Set<String> overruled =
          option.stringValues().stream().map(text -> name(flag, text)).collect(toSet());
      return values.stream()
          .filter(text -> !overruled.contains(name(flag, text)))
          .map(text -> flag + "=" + text)
          .toList();
    } else if (given.hasMatchedOption(option) && !ADDITIVE.contains(flag)) {
      return List.of();
    } else if (option.typeInfo().isBoolean()) {
      Boolean on = BooleanUtils.toBooleanObject(values.get(0).strip());
      if (on == null) {
        throw error("needs true or false for %s.", flag.substring(2));
      }
      return on ? List.of(flag) : List.of();
    }
    return (option.isMultiValue() ? values : List.of(String.join(",", values)))
        .stream().map(text -> flag + "=" + text).toList();
  }

  /**
   * Reads a scalar, a list, or for a flag such as --mask a map. An empty value is refused, as it
   * may be a mask that was lost.
   */
  private List<String> values(Node node, OptionSpec option) {
    String key = option.longestName().substring(2);
    if (node instanceof SequenceNode list) {
      return list.getValue().stream().flatMap(item -> values(item, option).stream()).toList();
    } else if (node instanceof MappingNode map && option.paramLabel().contains("=")) {
      return map.getValue().stream()
          .map(
              pair ->
                  text(pair.getKeyNode(), key)
                      + "="
                      + text(
                          key.equals("mask") ? sql(pair.getValueNode()) : pair.getValueNode(), key))
          .toList();
    }
    return List.of(text(node, key));
  }

  /** YAML takes the quotes from '555-0100', which as SQL is then 455. */
  private Node sql(Node node) {
    if (node instanceof ScalarNode scalar
        && scalar.getScalarStyle() == DumperOptions.ScalarStyle.SINGLE_QUOTED
        && scalar.getValue().matches("[^'(]*")) {
      throw error(
          "has a mask in single quotes, in line %d, which YAML removes. For a string, write \"'text'\". For other SQL, use double quotes.",
          node.getStartMark().getLine() + 1);
    }
    return node;
  }

  private String text(Node node, String subject) {
    if (node instanceof ScalarNode scalar && !scalar.getValue().isBlank()) {
      return scalar.getValue();
    }
    throw error(
        "needs text for %s, in line %d. Put SQL that has a colon or a # in quotes.",
        subject, node.getStartMark().getLine() + 1);
  }

  private List<NodeTuple> entries() {
    try (Reader text = Files.newBufferedReader(Path.of(file.strip()))) {
      Node root = new Yaml().compose(text);
      if (root == null || root instanceof MappingNode) {
        return root == null ? List.of() : ((MappingNode) root).getValue();
      }
      throw error("must have a key and a colon on each line, such as drop-column: [users.email].");
    } catch (MarkedYAMLException e) {
      throw error(
          "is not YAML, at line %d. Put a pattern that begins with * in quotes, and SQL that has a colon.",
          e.getProblemMark().getLine() + 1);
    } catch (IOException | YAMLException e) {
      throw error("cannot be read as UTF-8 text: %s.", e.getClass().getSimpleName());
    }
  }

  private static String name(String flag, String pair) {
    return Job.pair(flag, pair).getKey().toLowerCase(Locale.ROOT);
  }

  @FormatMethod
  private EachBatchException error(String format, Object... values) {
    return new EachBatchException("The file " + file + " " + format.formatted(values));
  }
}
