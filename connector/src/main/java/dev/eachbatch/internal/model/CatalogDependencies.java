package dev.eachbatch.internal.model;

import java.io.Serializable;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * What a read takes from the catalog, as far as its plan knows.
 *
 * @param id new for each plan
 * @param table 0 for a query
 * @param selected the table's columns that Spark asked for, with the oid of each one's type
 * @param mentioned those that the key or the user's SQL may use
 * @param words the names in the user's SQL
 * @param leaves the qualified name of each leaf that it knows of, by its oid
 * @param pages whether it reads those by their pages, and so must know them all
 * @param ownPages for a read by pages of a table with heirs: a query that must need no extension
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
