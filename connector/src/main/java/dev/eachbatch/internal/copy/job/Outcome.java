package dev.eachbatch.internal.copy.job;

import dev.eachbatch.internal.model.Moment;
import java.util.List;

/** What a job on a database has done or found. {@code Report} documents each field. */
public record Outcome(
    boolean ok, boolean equal, List<TableResult> tables, List<String> notes, Moment moment) {}
