package dev.eachbatch.internal.archive.spark;

import dev.eachbatch.internal.archive.ArchiveLayout;
import dev.eachbatch.internal.archive.FitSql;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.Mappings;
import dev.eachbatch.internal.postgres.types.codec.Encoding;
import java.io.Serializable;
import java.time.ZoneOffset;
import java.util.List;
import java.util.Objects;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;
import org.jspecify.annotations.Nullable;

/**
 * A column of the table, and the two ways to read it.
 *
 * @param misfit a condition that a value does not fit the usual field; null if all do
 */
record ArchivedColumn(String name, Field usual, Field text, @Nullable String misfit)
    implements Serializable {
  /**
   * The types are those of an export, whatever the options of a read say, since those could lose a
   * value.
   */
  static List<ArchivedColumn> of(ResolvedTable target) {
    Mappings mappings =
        new Mappings(
            new Encoding(target.server().encoding()), ZoneOffset.UTC, true, "scale", false);
    boolean anyBytes = target.server().encoding().equals("SQL_ASCII");
    return target.table().columns().stream().map(column -> of(column, mappings, anyBytes)).toList();
  }

  private static ArchivedColumn of(Column column, Mappings mappings, boolean anyBytes) {
    Field usual = mappings.field(column, Digits.NONE);
    DataType scalar = usual.mapping().sparkType();
    while (scalar instanceof org.apache.spark.sql.types.ArrayType array) {
      scalar = array.elementType();
    }
    Digits digits =
        scalar instanceof DecimalType decimal
            ? new Digits(decimal.precision() - decimal.scale(), decimal.scale())
            : Digits.NONE;
    return new ArchivedColumn(
        column.name(),
        usual,
        mappings.custom(
            column,
            column.type().is("text", "varchar", "bpchar")
                ? DataTypes.BinaryType
                : DataTypes.StringType),
        FitSql.misfit(column, digits, anyBytes).orElse(null));
  }

  Field field(ArchiveLayout.Form form) {
    return form == ArchiveLayout.Form.VALUE ? usual : text;
  }

  String type(ArchiveLayout.Form form) {
    return field(form).mapping().sparkType().catalogString();
  }

  /** The item of a select list for one of its columns in the files. */
  String select(ArchiveLayout layout, ArchiveLayout.Form form) {
    String value = field(form).mapping().select(Quote.name(name));
    String apart = Objects.requireNonNullElse(misfit, "false");
    if (form == ArchiveLayout.Form.MISFITS) {
      return "CASE WHEN %s THEN %s END".formatted(apart, value);
    }
    return layout.has(name, ArchiveLayout.Form.MISFITS)
        ? "CASE WHEN %s THEN NULL ELSE %s END".formatted(apart, value)
        : value;
  }

  /** Whether a value may come that the files have no place for yet. */
  boolean mayLackRoom(ArchiveLayout layout) {
    return misfit != null
        && layout.has(name, ArchiveLayout.Form.VALUE)
        && !layout.has(name, ArchiveLayout.Form.MISFITS);
  }
}
