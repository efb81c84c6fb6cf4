package dev.eachbatch.internal.common;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.api.Test;

class AnyCaseTest {
  @Test
  void anExactNameBeatsItsOtherSpellings() {
    List<String> names = List.of("id", "Id", "email", " email");
    assertThat(AnyCase.matches(names, "Id")).containsExactly("Id");
    assertThat(AnyCase.matches(names, " email")).containsExactly(" email");
    assertThat(AnyCase.matches(names, " EMAIL ")).containsExactly("email");
    assertThat(AnyCase.matches(names, "ID")).containsExactly("id", "Id");
    assertThat(AnyCase.matches(names, "i")).isEmpty();
  }
}
