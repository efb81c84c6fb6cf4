-- A ledger of format version 3. In t, keys 1 to 3 are done, and the top key was 9. The backfill of days
-- has a checklist of the ids 1 to 5, of which 4 and 5 are open. Never change this file.
CREATE TABLE days (n int, day int, v text, PRIMARY KEY (n, day)) PARTITION BY LIST (day);
CREATE TABLE rest PARTITION OF days DEFAULT;
INSERT INTO days SELECT g, g / 5, CASE WHEN g < 4 THEN 'UTC' END FROM generate_series(1, 10) g;
CREATE TABLE eachbatch_backfills (
  name text PRIMARY KEY, version int NOT NULL, id uuid NOT NULL DEFAULT gen_random_uuid(),
  table_name text NOT NULL, key text NOT NULL, work text NOT NULL, work_sql text NOT NULL,
  where_sql text NOT NULL, index_where_sql text NOT NULL, time_zone text NOT NULL,
  paused boolean NOT NULL DEFAULT false, error text, created_at timestamptz NOT NULL DEFAULT now(),
  table_id regclass, partitions int, failed_rows bigint NOT NULL DEFAULT 0,
  retried_rows bigint NOT NULL DEFAULT 0, amendments int NOT NULL DEFAULT 0, seen_at timestamptz,
  rows_per_second float8 NOT NULL DEFAULT 0, tuning jsonb NOT NULL DEFAULT '{}',
  unchecked boolean NOT NULL DEFAULT false, second_pass boolean NOT NULL DEFAULT false,
  watch jsonb, reloaded text, census text, census_newest bigint);
CREATE TABLE eachbatch_backfills_partitions (
  name text REFERENCES eachbatch_backfills ON DELETE CASCADE, partition int,
  start_key text[], next_key text[], end_key text[], end_included boolean NOT NULL,
  done boolean NOT NULL DEFAULT false, planned_rows bigint NOT NULL,
  scanned_rows bigint NOT NULL DEFAULT 0, changed_rows bigint NOT NULL DEFAULT 0,
  batches bigint NOT NULL DEFAULT 0, waiting text, updated_at timestamptz NOT NULL DEFAULT now(),
  branch text[], waiting_since timestamptz, last_snapshot text, last_xid bigint,
  checklist_end text[], checklist_rows text, checklist_open text, tally text, PRIMARY KEY (name, partition));
CREATE TABLE eachbatch_backfills_failures (
  name text REFERENCES eachbatch_backfills ON DELETE CASCADE, partition int, batch bigint,
  key text[] NOT NULL, error text NOT NULL, sql_state text NOT NULL,
  failed_at timestamptz NOT NULL DEFAULT now(), mended_at timestamptz, mended_after_amendment int,
  PRIMARY KEY (name, partition, batch));
CREATE TABLE eachbatch_backfills_amendments (
  name text REFERENCES eachbatch_backfills ON DELETE CASCADE, amendment int, partition int,
  from_key text[], to_key text[], to_included boolean NOT NULL, work text NOT NULL,
  work_sql text NOT NULL, where_sql text NOT NULL, amended_at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (name, partition, amendment));
INSERT INTO eachbatch_backfills VALUES
  ('stamp', 3, DEFAULT, ':schema.days', 'n, day', 'set', 'v = concat(v, current_setting(''TimeZone''))', '', '', 'UTC', false, NULL, DEFAULT, ':schema.days', 1, 0, 0, 0, NULL, 0, '{}', true, false,
   format('{"table": %s, "snapshot": "%s", "leaves": [{"oid": %3$s, "file": %3$s, "slot": "5b39c8b553c8", "logged": true, "rows": 10, "inserted": 0, "deleted": 0, "updated": 0}]}',
     'days'::regclass::oid, pg_current_snapshot(), 'rest'::regclass::oid)::jsonb, NULL),
  ('raise', 3, DEFAULT, ':schema.t', 'n', 'set', 'v = v + 1', '', '', 'UTC', false, NULL, DEFAULT, ':schema.t', 1, 0, 0, 0, NULL, 0, '{}', true, false,
   format('{"table": %1$s, "snapshot": "%2$s", "leaves": [{"oid": %1$s, "file": %1$s, "slot": "e358efa489f5", "logged": true, "rows": 9, "inserted": 0, "deleted": 0, "updated": 0}]}',
     't'::regclass::oid, pg_current_snapshot())::jsonb, NULL);
INSERT INTO eachbatch_backfills_partitions VALUES
  ('stamp', 0, NULL, NULL, '{10,NULL}', true, false, 10, 3, 3, 1, NULL, DEFAULT, NULL, NULL, pg_current_snapshot(), pg_current_xact_id()::text::bigint,
   '{5,NULL}', 'yMKadVSNhE7uOIk1V+YOlpjUZRqLWvHOBbTwflpW3fCFbJTKBj8y2JNt98TUd+ALxzLQ2q5G0hgXCOGpt77FhI3IKVI7ky8P8BRYrhs/LTs=', 'GA=='),
  ('raise', 0, NULL, '{4}', '{9}', true, false, 9, 3, 3, 1, NULL, DEFAULT, NULL, NULL, pg_current_snapshot(), pg_current_xact_id()::text::bigint,
   NULL, NULL, NULL);
