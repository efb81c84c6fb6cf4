package dev.eachbatch.internal.plan.resolve;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.DatabaseId;
import dev.eachbatch.internal.model.Moment;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.SinceSql;
import java.util.Optional;
import org.apache.commons.codec.binary.Base64;
import org.apache.commons.lang3.StringUtils;

/**
 * The token that users keep for changedSince: a moment of a database. The JSON names are a released
 * format.
 *
 * @param newestSchema the greatest oid of a schema
 * @param schemas a digest of the schemas' names
 */
public record ChangeToken(
    int version, DatabaseId source, Moment moment, long newestSchema, String schemas) {
  private static final int VERSION = 2;

  /** Makes the token of the snapshot that the options name. */
  public static ChangeToken of(Options options) {
    Session session = Sessions.of(options).underGivenSnapshot().open("token");
    try {
      DatabaseState origin = DatabaseState.of(session);
      TextRow names = session.rows(SinceSql.schemas(Long.MAX_VALUE)).get(0);
      return new ChangeToken(
          VERSION, origin.source(), origin.moment(), names.number("newest"), digest(names));
    } finally {
      session.disconnect();
    }
  }

  public static ChangeToken parse(String text) {
    String json = new String(Base64.decodeBase64(text), UTF_8);
    int version = Json.version(json);
    Errors.refuse(
        version > VERSION,
        "Option changedSince is a token of version %d, which a later eachbatch made. Upgrade this one.",
        version);
    return Json.readWhole(json, ChangeToken.class)
        .filter(token -> token.version > 0 && token.moment.wellFormed())
        .orElseThrow(
            () ->
                Errors.configuration(
                    "Option changedSince is \"%s\": give the whole text of a snapshot's token, not its id or a time.",
                    StringUtils.abbreviate(text, 40)));
  }

  public String text() {
    return Base64.encodeBase64URLSafeString(Json.write(this).getBytes(UTF_8));
  }

  /** Whether a schema has been renamed or dropped since the token was made. */
  boolean schemasChanged(Session now) {
    return !digest(now.rows(SinceSql.schemas(newestSchema)).get(0)).equals(schemas);
  }

  private static String digest(TextRow names) {
    return names.text("digest").substring(0, 16);
  }

  /**
   * Whether a row's xmin tells if it was written since the token. After a restart it may not, and
   * every row counts as changed. Fails if the server's history is plainly another.
   */
  boolean tellsChanges(DatabaseState now) {
    Optional<Moment.ReloadReason> breach = now.moment().breach(moment);
    boolean same = source.sameAs(now.source()) && source.oid() == now.source().oid();
    Optional<String> why =
        same
            ? breach
                .filter(each -> each != Moment.ReloadReason.RESTART)
                .map(Moment.ReloadReason::toString)
            : Optional.of("it is from another server or database, named " + source.database());
    if (why.isPresent()) {
      throw Errors.changed(
          "The token in changedSince, of %s, cannot tell what has changed: %s. Read all rows once, and take a new token.",
          moment.time(), why.get());
    }
    return breach.isEmpty();
  }
}
