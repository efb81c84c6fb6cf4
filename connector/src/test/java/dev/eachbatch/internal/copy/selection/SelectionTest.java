package dev.eachbatch.internal.copy.selection;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.internal.copy.selection.DatabaseCatalog.ListedColumn;
import dev.eachbatch.internal.copy.selection.StoredChoices.CopyKind;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.Size;
import org.apache.commons.collections4.ListUtils;
import org.junit.jupiter.api.Test;

/** Applies choices to a catalog that is made up, and migrates that catalog between two runs. */
class SelectionTest {
  private static final Choices MASKED = Choices.ALL.masking("users.email", "md5(email || 'salt')");

  private final Map<Long, ListedRelation> relations = new TreeMap<>();
  private final Map<Long, List<ListedColumn>> columns = new HashMap<>();
  private Options options = new Options(Map.of("url", "postgresql://localhost/shop"), List.of());

  SelectionTest() {
    table(1, "users", "r", List.of(), "id", "email");
    table(2, "admins", "r", List.of(1L), "id", "email");
    table(3, "log", "p", List.of(), "day", "note");
    table(4, "log_1", "r", List.of(3L), "day", "note");
    table(5, "log_2", "r", List.of(3L), "day", "note");
    table(6, "people", "v", List.of(), "id");
  }

  /** Creates a table or alters it. Each column's attnum is its position. */
  private void table(long oid, String name, String kind, List<Long> parents, String... names) {
    relations.put(
        oid,
        new ListedRelation(
            oid,
            "shop",
            "public",
            name,
            "public." + name,
            kind,
            true,
            false,
            true,
            false,
            false,
            parents));
    columns.put(
        oid,
        IntStream.range(0, names.length)
            .mapToObj(i -> new ListedColumn(names[i], i + 1, "text", List.of(), true))
            .toList());
  }

  private DatabaseCatalog catalog() {
    return new DatabaseCatalog(List.copyOf(relations.values()), oids -> Map.copyOf(columns));
  }

  private Selection select(Choices choices, StoredChoices... earlier) {
    return new Selection(
        catalog(),
        options,
        choices,
        List.of(earlier),
        error -> {
          throw error;
        });
  }

  private List<ChosenTable> chosen(Choices choices) {
    return select(choices)
        .chosen(
            (table, error) -> {
              throw error;
            });
  }

  private List<String> check(StoredChoices stored, Choices now) {
    return StoredChoices.check(select(now), List.of(stored), CopyKind.FOLDER, "the copy");
  }

  @Test
  void eachRowIsInOneChosenTable() {
    assertThat(select(Choices.ALL).names())
        .containsOnly("public.users", "public.admins", "public.log");
    assertThat(select(Choices.ALL.including(List.of("log_?", "people"))).names())
        .containsOnly("public.log_1", "public.log_2", "public.people");
    assertThat(chosen(Choices.ALL.including(List.of("log*")).excluding(List.of("log_2"))))
        .singleElement()
        .extracting(ChosenTable::omitted)
        .isEqualTo(Set.of(5L));
  }

  @Test
  void aChoiceHoldsForChildTablesToo() {
    ChosenTable admins = chosen(MASKED.filtering("users", "users.id > 1")).get(1);
    assertThat(admins.masks()).containsOnlyKeys("email");
    assertThat(admins.filters())
        .containsExactly("((SELECT users.id > 1 FROM (SELECT \"admins\".*) \"users\"))");
  }

  @Test
  void aCopyStoresNoMaskAndTakesItInOtherWords() {
    StoredChoices stored = select(MASKED).stored();
    assertThat(stored.toString()).doesNotContain("salt");
    assertThat(check(stored, Choices.ALL.masking("public.USERS.email", "MD5( email||'salt') -- x")))
        .isEmpty();
    assertThat(check(stored, Choices.ALL.masking("users.email", "null"))).isEmpty();
    assertThatThrownBy(
            () -> check(stored, Choices.ALL.masking("users.email", "md5(email || 'SALT')")))
        .hasMessageContaining("would have another mask");
  }

  @Test
  void aMaskFollowsItsColumnThroughARename() {
    StoredChoices stored = select(MASKED).stored();
    table(1, "users", "r", List.of(), "id", "old", "email");
    assertThatThrownBy(() -> check(stored, MASKED))
        .hasMessageContaining(
            "\"old\" of public.users was masked as \"email\", and would be shown");
    assertThat(check(stored, MASKED.dropping(List.of("users.old")))).isEmpty();
  }

  @Test
  void aMaskGoesOnUnderEachNewNameOfItsColumnAndOutlastsItsDrop() {
    Choices choices =
        Choices.ALL
            .including(List.of("users"))
            .masking("users.email", "email(users.email::email) || 'email'");
    StoredChoices stored = select(choices).stored();
    for (String name : List.of("mail", "Address")) {
      table(1, "users", "r", List.of(), "id", name);
      Selection renamed = select(choices, stored);
      assertThat(StoredChoices.check(renamed, List.of(stored), CopyKind.FOLDER, "the copy"))
          .isEmpty();
      assertThat(renamed.chosen((table, error) -> {}).get(0).masks())
          .isEqualTo(Map.of(name, "email(users.\"" + name + "\"::email) || 'email'"));
      stored = renamed.stored();
    }
    table(1, "users", "r", List.of(), "id");
    Selection dropped = select(choices, stored);
    assertThat(StoredChoices.check(dropped, List.of(stored), CopyKind.FOLDER, "the copy"))
        .isEmpty();
    assertThat(select(choices, dropped.stored()).names()).containsOnly("public.users");
    assertThatThrownBy(() -> select(choices.masking("users.emial", "NULL"), dropped.stored()))
        .hasMessageContaining("\"users.emial\" is not in");
  }

  @Test
  void aDetachedPartitionKeepsWhatHidIt() {
    Choices filtered = Choices.ALL.filtering("log", "day > 1");
    StoredChoices stored = select(filtered).stored();
    table(5, "log_2", "r", List.of(), "day", "note", "more");
    table(7, "log_3", "r", List.of(), "day", "note");
    table(8, "other", "r", List.of(), "day");
    assertThatThrownBy(() -> check(stored, filtered))
        .hasMessageContaining("public.log_2 had the where (day > 1) in public.log, and")
        .hasMessageContaining("public.log_3 had the where (day > 1) in public.log, of which it may")
        .hasMessageNotContaining("other");
  }

  @Test
  void replaceChoicesLetsADifferenceThroughButNoGeneratedColumn() {
    StoredChoices stored = select(MASKED).stored();
    options = options.with(Option.REPLACE_CHOICES, "true");
    assertThat(check(stored, Choices.ALL))
        .hasSize(2)
        .allMatch(note -> note.startsWith("By replaceChoices"));
    ListedColumn generated = new ListedColumn("loud", 3, "text", List.of("email"), true);
    columns.merge(1L, List.of(generated), ListUtils::union);
    assertThatThrownBy(() -> check(stored, MASKED))
        .hasMessageContaining("\"loud\" of public.users is generated from \"email\"");
  }

  @Test
  void aVerificationComputesOnlyTheMasksThatItIsGiven() {
    StoredChoices stored = select(MASKED.masking("log.note", "NULL")).stored();
    Function<Choices, List<Set<String>>> unchecked =
        given ->
            new GivenChoices(catalog(), options, given)
                .select(stored).chosen((table, error) -> {}).stream()
                    .map(ChosenTable::unchecked)
                    .toList();
    assertThat(unchecked.apply(Choices.ALL))
        .containsExactly(Set.of("email"), Set.of("email"), Set.of());
    assertThat(unchecked.apply(MASKED)).containsOnly(Set.of());
    GivenChoices elsewhere =
        new GivenChoices(catalog(), options, Choices.ALL.masking("users.id", "NULL"));
    assertThatThrownBy(() -> elsewhere.check(List.of(stored), "the copy"))
        .hasMessageStartingWith("the copy was made with other");
  }

  @Test
  void customSchemaIsSplitOnlyAtItsOwnCommas() {
    assertThat(CustomTypes.parse("a DECIMAL(5, 1), s.`t`.\"b,c\": MAP<STRING, INT>"))
        .containsExactly(
            new CustomTypes.Item(Optional.empty(), "a", "DECIMAL(5, 1)"),
            new CustomTypes.Item(Optional.of("s.\"t\""), "b,c", "MAP<STRING, INT>"));
  }

  @Property(seed = "25", tries = 200)
  void oidRangesHaveJustTheirMembersAndNoLaterTable(@ForAll @Size(max = 30) List<Boolean> members) {
    long[] oids = LongStream.range(0, members.size()).map(i -> 10 * i).toArray();
    List<Long> bounds = OidRanges.of(oids, oid -> members.get((int) (oid / 10)));
    assertThat(LongStream.of(oids).mapToObj(oid -> OidRanges.contain(bounds, oid)))
        .containsExactlyElementsOf(members);
    assertThat(OidRanges.contain(bounds, 10L * members.size())).isFalse();
  }

  @Test
  void aNewTableHasARenamedColumnHiddenTooOrIsRefused() {
    table(20, "t_a", "r", List.of(), "id", "email");
    Choices choices = Choices.ALL.including(List.of("t_*")).masking("t_*.email", "md5(email)");
    StoredChoices stored = select(choices).stored();
    table(20, "t_a", "r", List.of(), "id", "mail");
    table(21, "t_b", "r", List.of(), "id", "mail");
    Selection now = select(choices, stored);
    assertThat(now.chosen((table, error) -> {}))
        .extracting(ChosenTable::masks)
        .containsExactly(Map.of("mail", "md5(\"mail\")"), Map.of("mail", "md5(\"mail\")"));
    assertThat(now.notes()).hasSize(2).allMatch(note -> note.contains("stays hidden"));
    table(22, "t_c", "r", List.of(), "id", "address");
    assertThatThrownBy(() -> select(choices, now.stored()))
        .hasMessageContaining("is not in public.t_c");
  }

  @Test
  void aHiddenColumnMayNotTakeANameThatAMaskReads() {
    table(1, "users", "r", List.of(), "id", "ssn", "zip");
    Choices users = Choices.ALL.including(List.of("users"));
    List<Choices> each =
        List.of(
            users.masking("users.ssn", "zip || '?'"),
            users.masking("users.ssn", "'x'").masking("users.zip", "left(zip, 5)"));
    List<StoredChoices> stored = each.stream().map(choices -> select(choices).stored()).toList();
    table(1, "users", "r", List.of(), "id", "zip", "ssn");
    for (int i = 0; i < each.size(); i++) {
      Selection now = select(each.get(i), stored.get(i));
      List<StoredChoices> earlier = List.of(stored.get(i));
      assertThatThrownBy(() -> StoredChoices.check(now, earlier, CopyKind.FOLDER, "the copy"))
          .hasMessageContaining(
              "reads \"zip\", which is now the name of the hidden column \"ssn\"");
    }
  }
}
