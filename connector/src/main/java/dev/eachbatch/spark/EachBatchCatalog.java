package dev.eachbatch.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.catalog.Listing;
import dev.eachbatch.internal.spark.catalog.CatalogConnection;
import dev.eachbatch.internal.spark.catalog.Ddl;
import dev.eachbatch.internal.spark.procedure.Procedures;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.catalyst.analysis.NoSuchNamespaceException;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.NamespaceChange;
import org.apache.spark.sql.connector.catalog.ProcedureCatalog;
import org.apache.spark.sql.connector.catalog.StagedTable;
import org.apache.spark.sql.connector.catalog.StagingTableCatalog;
import org.apache.spark.sql.connector.catalog.SupportsNamespaces;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.connector.catalog.TableChange;
import org.apache.spark.sql.connector.catalog.TableWritePrivilege;
import org.apache.spark.sql.connector.catalog.procedures.UnboundProcedure;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/**
 * A database's schemas and tables, to read and write, with procedures in {@code system}. It needs
 * Spark 4. Name it in {@code spark.sql.catalog.<name>}; programs need not refer to it.
 */
public final class EachBatchCatalog
    implements StagingTableCatalog, TableCatalog, SupportsNamespaces, ProcedureCatalog {
  private CatalogConnection database = new CatalogConnection("", Map.of());

  @Override
  public void initialize(String name, CaseInsensitiveStringMap options) {
    database = new CatalogConnection(name, options.asCaseSensitiveMap());
  }

  @Override
  public String name() {
    return database.name();
  }

  @Override
  public String[] defaultNamespace() {
    return new String[] {"public"};
  }

  @Override
  public String[][] listNamespaces() {
    return database.browse(Listing::schemas).stream()
        .map(schema -> new String[] {schema.name()})
        .toArray(String[][]::new);
  }

  @Override
  public String[][] listNamespaces(String[] namespace) throws NoSuchNamespaceException {
    if (namespace.length == 0) {
      return listNamespaces();
    }
    schema(namespace);
    return new String[0][];
  }

  @Override
  public Map<String, String> loadNamespaceMetadata(String[] namespace)
      throws NoSuchNamespaceException {
    return schema(namespace).comment().map(comment -> Map.of("comment", comment)).orElse(Map.of());
  }

  @Override
  public Identifier[] listTables(String[] namespace) throws NoSuchNamespaceException {
    Errors.refuse(
        namespace.length == 0, "Tables are in schemas. Name one, such as %s.public.", name());
    return Optional.of(namespace)
        .filter(parts -> parts.length == 1)
        .flatMap(parts -> database.tables(parts[0]))
        .orElseThrow(() -> new NoSuchNamespaceException(namespace))
        .toArray(Identifier[]::new);
  }

  @Override
  public Table loadTable(Identifier identifier) throws NoSuchTableException {
    return loadTable(identifier, Set.of());
  }

  @Override
  public Table loadTable(Identifier identifier, Set<TableWritePrivilege> privileges)
      throws NoSuchTableException {
    return Optional.of(identifier.namespace())
        .filter(namespace -> namespace.length == 1)
        .flatMap(
            namespace -> database.table(namespace[0], identifier.name(), !privileges.isEmpty()))
        .orElseThrow(() -> new NoSuchTableException(identifier));
  }

  @Override
  public UnboundProcedure loadProcedure(Identifier identifier) {
    return new Procedures(database).named(identifier);
  }

  /** ProcedureCatalog has this method from Spark 4.1 on. */
  public Identifier[] listProcedures(String[] namespace) {
    return new Procedures(database).in(namespace);
  }

  @Override
  @SuppressWarnings("deprecation") // Spark's newer overloads all call this one.
  public Table createTable(
      Identifier identifier,
      StructType schema,
      Transform[] partitions,
      Map<String, String> properties) {
    stageCreate(identifier, schema, partitions, properties).commitStagedChanges();
    return changed(identifier);
  }

  @Override
  @SuppressWarnings("deprecation") // Spark's newer overloads all call this one.
  public StagedTable stageCreate(
      Identifier identifier,
      StructType schema,
      Transform[] partitions,
      Map<String, String> properties) {
    return ddl()
        .stage(
            schemaName(identifier.namespace()),
            identifier.name(),
            schema,
            partitions,
            properties,
            false);
  }

  @Override
  @SuppressWarnings("deprecation") // Spark's newer overloads all call this one.
  public StagedTable stageReplace(
      Identifier identifier,
      StructType schema,
      Transform[] partitions,
      Map<String, String> properties) {
    Ddl ddl = ddl();
    List<String> path = SqlText.path(table(identifier));
    return ddl.stage(path.get(0), path.get(1), schema, partitions, properties, true);
  }

  @Override
  @SuppressWarnings("deprecation") // Spark's newer overloads all call this one.
  public StagedTable stageCreateOrReplace(
      Identifier identifier,
      StructType schema,
      Transform[] partitions,
      Map<String, String> properties) {
    return database.find(identifier).isPresent()
        ? stageReplace(identifier, schema, partitions, properties)
        : stageCreate(identifier, schema, partitions, properties);
  }

  @Override
  public Table alterTable(Identifier identifier, TableChange... changes) {
    ddl().alter(table(identifier), changes);
    return changed(identifier);
  }

  @Override
  public boolean dropTable(Identifier identifier) {
    Ddl ddl = ddl();
    Optional<String> table = database.find(identifier);
    table.ifPresent(ddl::drop);
    return table.isPresent();
  }

  /** Spark passes the new name as it was written, with or without its schema and catalog. */
  @Override
  public void renameTable(Identifier from, Identifier to) {
    String[] place = to.namespace().length == 0 ? from.namespace() : to.namespace();
    Errors.refuse(
        place.length > 2 || (place.length == 2 && !place[0].equalsIgnoreCase(name())),
        "A table cannot move to another catalog.");
    String schema = place[place.length - 1];
    ddl()
        .rename(
            table(from),
            database
                .browse(listing -> listing.schema(schema))
                .map(Listing.Named::name)
                .orElse(schema),
            to.name());
  }

  @Override
  public void createNamespace(String[] namespace, Map<String, String> metadata) {
    Errors.refuse(namespace.length != 1, "A schema of PostgreSQL cannot be inside another.");
    ddl().createSchema(namespace[0], metadata);
  }

  @Override
  public void alterNamespace(String[] namespace, NamespaceChange... changes) {
    ddl().alterSchema(schemaName(namespace), changes);
  }

  @Override
  public boolean dropNamespace(String[] namespace, boolean cascade) {
    ddl().dropSchema(schemaName(namespace), cascade);
    return true;
  }

  /**
   * The released DDL methods declare no checked exception, so this method and schemaName throw
   * Spark's without declaring them.
   */
  private String table(Identifier identifier) {
    return database
        .find(identifier)
        .orElseGet(() -> ExceptionUtils.rethrow(new NoSuchTableException(identifier)));
  }

  private String schemaName(String[] namespace) {
    try {
      return schema(namespace).name();
    } catch (NoSuchNamespaceException e) {
      return ExceptionUtils.rethrow(e);
    }
  }

  private Table changed(Identifier identifier) {
    return database
        .table(identifier.namespace()[0], identifier.name(), false)
        .orElseThrow(() -> Errors.changed("%s was dropped or renamed meanwhile.", identifier));
  }

  private Listing.Named schema(String[] namespace) throws NoSuchNamespaceException {
    return Optional.of(namespace)
        .filter(parts -> parts.length == 1)
        .flatMap(parts -> database.browse(listing -> listing.schema(parts[0])))
        .orElseThrow(() -> new NoSuchNamespaceException(namespace));
  }

  private Ddl ddl() {
    return new Ddl(database);
  }
}
