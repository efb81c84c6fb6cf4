package dev.eachbatch.internal.types;

import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.range.ColumnConstraint;
import dev.eachbatch.internal.sql.Quote;
import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/** date. */
record DateMapping() implements Mapping {
  private static final String FIRST = Calendar.date(Calendar.FIRST_DAY);
  private static final String LAST = Calendar.date(Calendar.LAST_DAY);

  @Override
  public DataType sparkType() {
    return DataTypes.DateType;
  }

  @Override
  public Decoder decoder() {
    return PrimitiveDecoder.DATE;
  }

  @Override
  public Optional<String> operand(String column) {
    return Optional.of(Calendar.clamp(column, FIRST, LAST));
  }

  @Override
  public Optional<String> literal(Object value) {
    return Optional.of((Integer) value)
        .filter(Calendar::inRange)
        .map(day -> Quote.text(Calendar.date(day)) + "::date");
  }

  @Override
  public List<ColumnConstraint> bounds(String name, Op op, Object value) {
    int day = (Integer) value;
    return day > Calendar.FIRST_DAY && day < Calendar.LAST_DAY
        ? List.of(ColumnConstraint.of(name, op, Calendar.date(day)))
        : List.of();
  }

  @Override
  public Optional<List<List<ColumnConstraint>>> misplaced(KeyColumn column) {
    return Optional.of(Calendar.beyond(column.name(), FIRST, LAST));
  }
}
