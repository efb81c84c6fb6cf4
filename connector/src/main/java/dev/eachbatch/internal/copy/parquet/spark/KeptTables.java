package dev.eachbatch.internal.copy.parquet.spark;

import dev.eachbatch.internal.copy.changes.Stamps;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.parquet.ExportFolder;
import dev.eachbatch.internal.copy.parquet.FolderNames;
import dev.eachbatch.internal.copy.parquet.Manifest;
import dev.eachbatch.internal.copy.parquet.Manifest.ColumnEntry;
import dev.eachbatch.internal.copy.parquet.Manifest.TableEntry;
import dev.eachbatch.internal.copy.parquet.Part;
import dev.eachbatch.internal.copy.selection.ChosenTable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Finds the small tables whose entries pass from one manifest to the next without a plan. */
final class KeptTables {
  private KeptTables() {}

  /** Returns, by name, each entry whose stamp, rows and file are as they were. */
  static Map<String, TableEntry> find(
      List<ChosenTable> chosen, Stamps stamps, Manifest earlier, ExportFolder dir) {
    Map<String, TableEntry> entries = new HashMap<>();
    earlier.tables().forEach(entry -> entries.put(entry.name(), entry));
    Map<Long, String> folders = FolderNames.of(chosen.stream().map(ChosenTable::relation).toList());
    Set<String> damaged = dir.damaged();
    List<Stamps.Copied> candidates = new ArrayList<>();
    Map<Long, TableEntry> byOid = new HashMap<>();
    for (ChosenTable table : chosen) {
      TableEntry entry = entries.get(table.name());
      String stamp = stamps.byName().get(table.name());
      if (entry != null
          && stamp != null
          && stamp.equals(earlier.stamps().get(table.name()))
          && entry.folder().equals(folders.get(table.relation().oid()))
          && isSmallAndPlain(entry, table)
          && !damaged.contains(entry.parts().get(0).file())) {
        candidates.add(new Stamps.Copied(table.relation(), entry.rows()));
        byOid.put(table.relation().oid(), entry);
      }
    }
    byOid.keySet().retainAll(stamps.unchanged(candidates, earlier.moment()));
    Map<String, TableEntry> kept = new ConcurrentHashMap<>();
    Folder.forEach(
        byOid.values(),
        entry -> {
          Part part = entry.parts().get(0);
          if (dir.folder().holds(entry.path(part.file()), part.checksum())) {
            kept.put(entry.name(), entry);
          }
        });
    return kept;
  }

  /** Whether it is one small file of pages, with no name or type that a report must explain. */
  private static boolean isSmallAndPlain(TableEntry entry, ChosenTable table) {
    List<String> names = entry.columns().stream().map(ColumnEntry::name).toList();
    return entry.parts().size() == 1
        && entry.parts().get(0).hasFile()
        && !entry.parts().get(0).storage().isEmpty()
        && entry.size().bytes() <= Stamps.MOST_BYTES
        && entry.adapted().isEmpty()
        && names.equals(List.copyOf(table.columns().keySet()));
  }
}
