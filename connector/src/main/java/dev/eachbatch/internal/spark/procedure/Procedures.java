package dev.eachbatch.internal.spark.procedure;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.spark.catalog.CatalogConnection;
import java.util.List;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.procedures.UnboundProcedure;

/** Lists and finds the procedures in a catalog's namespace {@code system}. */
public record Procedures(CatalogConnection database) {
  private static final List<Procedure> ALL =
      List.of(
          new PlanProcedure(),
          new CountProcedure(),
          new BackfillProcedure(),
          new ArchiveProcedure(),
          new BackfillsProcedure(),
          BackfillControlProcedure.status(),
          new BackfillFailuresProcedure(),
          BackfillControlProcedure.pause(),
          BackfillControlProcedure.resume(),
          BackfillControlProcedure.tune(),
          BackfillControlProcedure.restart(),
          new OpenSnapshotProcedure(),
          new CloseSnapshotProcedure(),
          new SnapshotsProcedure(),
          new SnapshotTokenProcedure(),
          new ExportProcedure(),
          new SyncProcedure(),
          new VerifyProcedure());

  public Identifier[] in(String[] namespace) {
    return of(namespace).stream()
        .map(procedure -> Identifier.of(namespace, procedure.name))
        .toArray(Identifier[]::new);
  }

  public UnboundProcedure named(Identifier identifier) {
    List<Procedure> found =
        AnyCase.matches(of(identifier.namespace()), each -> each.name, identifier.name());
    String all = ALL.stream().map(each -> each.name).collect(joining(", "));
    Errors.refuse(
        found.isEmpty(),
        "There is no procedure %s. Those of %s.system are: %s.",
        identifier,
        database.name(),
        all);
    return new SparkProcedure(found.get(0), database, found.get(0).parameters);
  }

  private static List<Procedure> of(String[] namespace) {
    return namespace.length == 1 && namespace[0].equalsIgnoreCase("system") ? ALL : List.of();
  }
}
