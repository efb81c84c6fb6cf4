package dev.eachbatch.internal.model;

import java.io.Serializable;

/**
 * A relation that holds rows: a plain table, a leaf partition, or a member of an inheritance tree.
 *
 * @param sql its qualified name
 * @param direct whether the user sees the same rows by its own name as through its parent
 * @param constraint its partition constraint, or empty
 */
public record Leaf(
    long oid, String sql, long pages, double rowsPerPage, boolean direct, String constraint)
    implements Serializable {}
