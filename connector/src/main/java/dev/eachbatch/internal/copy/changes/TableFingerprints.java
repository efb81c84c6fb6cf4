package dev.eachbatch.internal.copy.changes;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.copy.selection.ChosenTable;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import dev.eachbatch.internal.postgres.catalog.QueryPlan;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.time.ZoneId;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.commons.codec.digest.DigestUtils;

/**
 * Digests all that gives a table's rows their values, besides the rows. While a part's stamp stays
 * the same, its rows can change only by getting a new xmin, or by going.
 */
public final class TableFingerprints {
  /**
   * SQL with one of these may read the clock, the session, another row, or where its own row is.
   */
  private static final Pattern BEYOND_THE_ROW =
      Pattern.compile(
          "(?i)select|table|values|current_(date|time|timestamp|user|role|catalog|schema)|localtime(stamp)?|(session_|system_)?user|[xc]m(in|ax)|ctid|reg(class|role|type|proc|namespace)\\w*|'.*\\b(now|today|tomorrow|yesterday)\\b.*'");

  private final Session session;
  private final DatabaseState origin;
  private final Map<Long, TextRow> leaves = new HashMap<>();
  private final Map<Long, TextRow> types = new HashMap<>();
  private final Map<String, String> understood = new HashMap<>();

  /** The session is under the job's snapshot. */
  public TableFingerprints(Session session, DatabaseState origin, List<Table> tables) {
    this.session = session;
    this.origin = origin;
    session
        .rows(
            FingerprintSql.leaves(
                tables.stream().flatMap(table -> table.leaves().stream()).map(Leaf::oid).toList()))
        .forEach(row -> leaves.put(row.number("oid"), row));
    session
        .rows(FingerprintSql.types(tables.stream().map(Table::oid).toList()))
        .forEach(row -> types.put(row.number("relation"), row));
  }

  /** Empty for a partition that is newer than the snapshot, and so has no rows in it. */
  public Optional<String> storage(Leaf leaf) {
    return Optional.ofNullable(leaves.get(leaf.oid())).map(row -> row.text("storage"));
  }

  /** Why a table's rows may change with no trace in them, if they may. */
  public Optional<String> doubt(ResolvedTable target, List<String> expressions) {
    Table table = target.table();
    if (!ChosenTable.byPages(target)) {
      return Optional.of("it is not read by pages");
    } else if (table.rowSecurity()) {
      return Optional.of("row-level security applies to it");
    } else if (types(table).flag("names")) {
      return Optional.of("a column holds the names of other objects");
    }
    return Optional.of("its where or a mask may depend on more than the row")
        .filter(unused -> !expressions.isEmpty() && !fixed(target, expressions));
  }

  /**
   * The stamp of each leaf of a table that is not in doubt; or, for no leaf, of a table that has
   * none.
   *
   * @param reading how its values are fetched and where they go
   */
  public Function<Optional<Leaf>, String> of(
      ResolvedTable target, List<String> expressions, List<String> reading) {
    String table =
        Json.write(
            context(target, expressions, List.of(reading, types(target.table()).text("types"))));
    return leaf ->
        DigestUtils.sha256Hex(
                table + leaf.map(own -> requireNonNull(leaves.get(own.oid())).values()))
            .substring(0, 32);
  }

  /** Some facts, among the settings and the user's SQL that decide a table's values. */
  public List<Object> context(ResolvedTable target, List<String> expressions, List<Object> facts) {
    Options options = target.options();
    boolean zoned =
        types(target.table()).flag("zoned")
            || !expressions.isEmpty()
            || options.has(Option.CUSTOM_SCHEMA)
            || !options.get(Option.PREFER_TIMESTAMP_NTZ);
    return Stream.of(
            List.of(
                origin.source().oid(),
                origin.settings(),
                zoned ? target.server().zone() + " " + ZoneId.systemDefault() : "",
                options.find(Option.SESSION_INIT_STATEMENT).orElse(List.of()),
                options.get(Option.ON_UNREPRESENTABLE)),
            facts,
            List.of(expressions, expressions.isEmpty() ? "" : understood(target, expressions)))
        .flatMap(List::stream)
        .toList();
  }

  private TextRow types(Table table) {
    return requireNonNull(types.get(table.oid()));
  }

  private boolean fixed(ResolvedTable target, List<String> expressions) {
    String text = understood(target, expressions);
    List<String> tokens = SqlText.tokens(text);
    Set<String> called =
        IntStream.range(1, tokens.size())
            .filter(i -> tokens.get(i).equals("(") && tokens.get(i - 1).matches(SqlText.NAME))
            .mapToObj(i -> SqlText.fold(tokens.get(i - 1)))
            .collect(toSet());
    String code = tokens.stream().filter(token -> !token.endsWith("'")).collect(joining());
    return Stream.concat(tokens.stream(), SqlText.tokens(String.join(" ", expressions)).stream())
            .noneMatch(BEYOND_THE_ROW.asMatchPredicate())
        && !code.contains(".*")
        && session.rows(FingerprintSql.unfixed(code, called)).isEmpty();
  }

  /** With simple functions replaced by their bodies, and constants by their values. */
  private String understood(ResolvedTable target, List<String> expressions) {
    return understood.computeIfAbsent(
        FingerprintSql.evaluating(target.table(), expressions),
        sql -> String.join(", ", QueryPlan.of(session, target.walkSettings(), sql).outputs()));
  }
}
