package dev.eachbatch.internal.copy.job;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.TableFailures.Policy;
import org.junit.jupiter.api.Test;

class TableFailuresTest {
  private final TableFailures failures = new TableFailures("sync", Policy.CONTINUE);

  @Test
  void theErrorIsThatOfATableWhichAnotherRunWouldNotMend() {
    failures.throwIfAny(0);
    failures.add("a", Errors.changed("Run it again."));
    failures.add("b", Errors.configuration("Drop it."));
    assertThatThrownBy(() -> failures.throwIfAny(2))
        .hasMessage(
            "Drop it.\nRun it again.\nThe sync has failed for a, b. The other 2 tables are current.")
        .isInstanceOfSatisfying(
            EachBatchException.class, error -> assertThat(error.table()).contains("b"));
  }

  @Test
  void aLostServerEndsTheJobAndALockTimeoutOnlyItsTable() {
    failures.add("a", new EachBatchException(Kind.UNAVAILABLE, "It is locked.", "55P03", null));
    assertThatThrownBy(
            () ->
                failures.add("b", new EachBatchException(Kind.UNAVAILABLE, "Gone.", "08006", null)))
        .hasMessage("Gone.");
    assertThatThrownBy(() -> new TableFailures("export", Policy.STOP).add("a", Errors.data("Bad.")))
        .hasMessage("Bad.");
  }
}
