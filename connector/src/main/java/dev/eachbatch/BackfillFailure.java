package dev.eachbatch;

import java.time.Instant;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A row that a backfill has set aside, unchanged.
 *
 * @param key PostgreSQL's text for each column of the row's key
 * @param failedAt when the row last failed, by the server's clock
 */
public record BackfillFailure(
    List<@Nullable String> key, String error, String sqlState, Instant failedAt) {}
