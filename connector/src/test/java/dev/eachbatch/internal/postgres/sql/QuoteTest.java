package dev.eachbatch.internal.postgres.sql;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.options.SqlText;
import java.util.Arrays;
import java.util.List;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.Chars;
import net.jqwik.api.constraints.StringLength;
import org.junit.jupiter.api.Test;

class QuoteTest {
  @Property(tries = 2000, seed = "12")
  void anyTextIsOneToken(
      @ForAll
          @Chars({'\'', '"', '\\', ';', '-', '/', '*', '$', '\n', 'e', ' '})
          @StringLength(min = 1, max = 8)
          String text) {
    assertThat(SqlText.tokens(Quote.text(text))).containsExactly(Quote.text(text));
    assertThat(SqlText.path(Quote.name(text))).containsExactly(text);
  }

  @Test
  void aBackslashMeansTheSameUnderAnySetting() {
    assertThat(Quote.text("a\\'b")).isEqualTo("E'a\\\\''b'");
  }

  @Test
  void nullDiffersFromItsSpellings() {
    assertThat(Quote.copyLine(Arrays.asList(null, "\\N", "a\tb\n")))
        .isEqualTo("\\N\t\\\\N\ta\\tb\\n\n");
    assertThat(Quote.columns(List.of(Arrays.asList(null, "\""), Arrays.asList("NULL", "")), 2))
        .containsExactly("{NULL,\"NULL\"}", "{\"\\\"\",\"\"}");
  }

  @Test
  void aKeyThatIsNotUtf8GoesBackAsItsBytes() {
    assertThat(Quote.value(KeyText.MARK + "e941", PgType.builtIn("text")))
        .isEqualTo("E'\\xe9\\x41'::pg_catalog.text");
  }
}
