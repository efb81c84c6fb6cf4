/**
 * Lets many connections read a database as it was at one moment.
 *
 * <p>{@link dev.eachbatch.internal.snapshot.HeldSnapshot} keeps an idle transaction open and
 * exports its snapshot. Each batch imports that snapshot by its id.
 *
 * <p>A snapshot freezes the rows, but not the DDL by which PostgreSQL interprets them. So after
 * each batch, {@link dev.eachbatch.internal.snapshot.SnapshotGuard} checks that nothing the read
 * depends on was rewritten, renamed, attached or replaced. The subpackage {@code spark} decides
 * which tasks share a snapshot, and when to release it.
 */
package dev.eachbatch.internal.snapshot;
