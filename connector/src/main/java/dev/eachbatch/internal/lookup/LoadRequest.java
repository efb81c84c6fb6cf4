package dev.eachbatch.internal.lookup;

import dev.eachbatch.internal.model.KeyColumn;
import java.util.List;

/** A loader's settings in the catalog's spelling. Loaders with equal requests share one queue. */
public record LoadRequest(
    String table, List<String> key, List<String> selection, List<KeyColumn> order) {}
