package dev.eachbatch.it.torture;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;

/** Changes to a {@link Bank}'s catalog, each of which keeps the bank's invariants. */
final class Migrations {
  enum Kind {
    RELOAD,
    REWRITE,
    ADD_OR_DROP_COLUMN,
    REPLACE_COLUMN,
    SWAP_COLUMNS,
    RETYPE,
    REPLACE_LEAF,
    DROP_INDEX,
    SWAP_TABLE,
    REPLACE_VIEW
  }

  /** The statements of an open transaction, and those that follow once the read is over. */
  record Change(Kind kind, String sql, String afterward) {
    Change(Kind kind, String sql) {
      this(kind, sql, "SELECT 1");
    }
  }

  /** Reloads are drawn more often, as they are the main danger to reads without a snapshot. */
  private static final List<Kind> KINDS =
      Stream.concat(
              Stream.of(Kind.values()),
              Stream.of(Kind.RELOAD, Kind.RELOAD, Kind.REPLACE_COLUMN, Kind.REPLACE_LEAF))
          .toList();

  private final Bank bank;
  private final Random random;
  private final List<Kind> deck = new ArrayList<>();

  Migrations(Bank bank, Random random) {
    this.bank = bank;
    this.random = random;
  }

  Change ofLog() {
    String leaf = "log" + random.nextInt(2);
    return random.nextBoolean()
        ? new Change(Kind.RELOAD, reload(leaf))
        : new Change(Kind.REWRITE, "CLUSTER " + leaf + " USING " + leaf + "_pkey");
  }

  Change next() {
    if (deck.isEmpty()) {
      deck.addAll(KINDS);
      Collections.shuffle(deck, random);
    }
    Kind kind = deck.remove(0);
    boolean leaves = bank.shape().hasLeaves();
    int number = random.nextInt(3);
    String leaf = leaves ? "t" + number : "t";
    return switch (kind) {
      case RELOAD -> new Change(kind, reload(leaf));
      case REWRITE -> new Change(kind, "ALTER TABLE t ALTER mirror TYPE int USING mirror + 0");
      case ADD_OR_DROP_COLUMN ->
          new Change(kind, "ALTER TABLE t ADD extra int DEFAULT 1", "ALTER TABLE t DROP extra");
      case REPLACE_COLUMN ->
          new Change(
              kind,
              "ALTER TABLE t ADD fresh int; UPDATE t SET fresh = tag; ALTER TABLE t DROP tag; "
                  + dropFromHeirs()
                  + "ALTER TABLE t RENAME fresh TO tag");
      case SWAP_COLUMNS ->
          new Change(
              kind,
              "ALTER TABLE t RENAME tag TO x; ALTER TABLE t RENAME mirror TO tag; ALTER TABLE t RENAME x TO mirror; UPDATE t SET tag = mirror, mirror = tag");
      case RETYPE ->
          new Change(
              kind, "ALTER TABLE t ALTER tag TYPE bigint", "ALTER TABLE t ALTER tag TYPE int");
      case REPLACE_LEAF -> leaves ? new Change(kind, replaceLeaf(number)) : next();
      case DROP_INDEX ->
          bank.shape() == Bank.Shape.PLAIN
              ? new Change(kind, dropPrimaryKey(), "ALTER TABLE t ADD PRIMARY KEY (id)")
              : next();
      case SWAP_TABLE ->
          leaves
              ? next()
              : new Change(
                  kind,
                  "LOCK v; CREATE TABLE copy (LIKE t INCLUDING ALL); INSERT INTO copy TABLE t; DROP TABLE t CASCADE; ALTER TABLE copy RENAME TO t; "
                      + shift());
      case REPLACE_VIEW -> new Change(kind, "LOCK v; " + shift());
    };
  }

  private String shift() {
    int shift = random.nextInt(1000);
    return "UPDATE t SET shifted = tag + " + shift + "; " + Bank.view(shift);
  }

  /** A child table that declared the column itself keeps it when its parent drops it. */
  private String dropFromHeirs() {
    return bank.shape() == Bank.Shape.INHERITED
        ? "ALTER TABLE t0 DROP IF EXISTS tag; ALTER TABLE t1 DROP IF EXISTS tag; ALTER TABLE t2 DROP IF EXISTS tag; "
        : "";
  }

  private String dropPrimaryKey() {
    return "ALTER TABLE t DROP CONSTRAINT "
        + bank.db()
            .column(
                "SELECT conname FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'p'")
            .get(0);
  }

  /** Swaps a leaf for a spare table, which was created before any snapshot. */
  private String replaceLeaf(int number) {
    String columns = "id, tag, mirror, balance, place, shifted";
    return String.join(
            "; ",
            "LOCK t",
            "INSERT INTO spare# (" + columns + ") SELECT " + columns + " FROM t#",
            bank.detach("t#"),
            bank.attach("spare#", number),
            "ALTER TABLE t# RENAME TO old",
            "ALTER TABLE spare# RENAME TO t#",
            "ALTER TABLE old RENAME TO spare#",
            "DELETE FROM spare#")
        .replace("#", Integer.toString(number));
  }

  private static String reload(String table) {
    return "LOCK %1$s; CREATE TEMP TABLE kept ON COMMIT DROP AS TABLE %1$s; TRUNCATE %1$s; INSERT INTO %1$s TABLE kept"
        .formatted(table);
  }
}
