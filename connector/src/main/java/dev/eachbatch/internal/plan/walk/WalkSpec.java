package dev.eachbatch.internal.plan.walk;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.io.Serializable;
import java.util.Optional;

/** What a walk needs to know of its table, on the driver or in a task. */
public record WalkSpec(String name, Source source, Key key, Settings settings)
    implements Serializable {
  /** {@code work} names what needs the key, for the error if there is none. */
  public static WalkSpec of(ResolvedTable target, String work) {
    return new WalkSpec(
        target.table().name(), target.source(), target.requireKey(work), target.walkSettings());
  }

  public WalkSpec in(Optional<Branch> branch) {
    return new WalkSpec(name, branch.map(source::in).orElse(source), key, settings);
  }

  public Walker walker(Session session) {
    return new Walker(session, settings, source, key);
  }

  public WalkSql sql() {
    return new WalkSql(source, key);
  }
}
