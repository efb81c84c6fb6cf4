package dev.eachbatch.internal.model;

import java.io.Serializable;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * The parts of the catalog that a planned read depends on.
 *
 * @param id identifies the plan
 * @param table the table's oid, or 0 for a query
 * @param selected the columns that Spark asked for, with the oid of each one's type
 * @param mentioned the columns that the key or the user's SQL may use
 * @param words all identifiers in the user's SQL
 * @param leaves the qualified name of each leaf in the plan, by oid
 * @param pages whether the leaves are read by page ranges, so that the plan must know them all
 * @param ownPages for a read by pages of a table with inheritance children, a query whose plan must
 *     use no extension
 */
public record CatalogDependencies(
    UUID id,
    long table,
    String name,
    Map<String, Long> selected,
    Set<String> mentioned,
    boolean wholeRow,
    Set<String> words,
    Map<Long, String> leaves,
    boolean pages,
    @Nullable String ownPages)
    implements Serializable {}
