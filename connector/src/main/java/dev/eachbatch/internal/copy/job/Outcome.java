package dev.eachbatch.internal.copy.job;

import java.util.List;

/** What a job on a database has done or found. {@code Report} documents each field. */
public record Outcome(boolean ok, List<TableResult> tables, List<String> notes) {}
