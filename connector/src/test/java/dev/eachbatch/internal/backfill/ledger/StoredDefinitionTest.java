package dev.eachbatch.internal.backfill.ledger;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.junit.jupiter.api.Test;

class StoredDefinitionTest {
  private static StoredDefinition set(String sql) {
    return new StoredDefinition("app.t", "n", "set", sql, "", "");
  }

  @Test
  void spacesCommentsAndTheCaseOfNamesMakeNoDifference() {
    assertThat(set("v = v + 1").same(set("V=\"v\"+1 -- again"))).isTrue();
  }

  @Test
  void theCaseOfALiteralOrOfAQuotedNameDoes() {
    assertThat(set("v = 'a'").same(set("v = 'A'"))).isFalse();
    assertThat(set("v = w").same(set("v = \"W\""))).isFalse();
  }

  @Test
  void anotherDefinitionIsRefusedWithBothTexts() {
    assertThatThrownBy(() -> set("v = 1").requireSame("fill", set("v = 2")))
        .hasMessageContainingAll(
            "In the ledger: table_name: app.t; key: n; work: set; work_sql: v = 1\n",
            "work_sql: v = 2",
            "amend()");
  }
}
