-- A ledger of format version 3. In t, keys 1 to 3 are done, and the top key was 9. The backfill of days
-- has a census. Never change this file.
CREATE TABLE days (n int, day int, v text, PRIMARY KEY (day, n)) PARTITION BY LIST (day);
CREATE TABLE rest PARTITION OF days DEFAULT;
INSERT INTO days SELECT g, g / 5, CASE WHEN g < 4 THEN 'UTC' END FROM generate_series(1, 10) g;
CREATE TABLE eachbatch_backfills (
  name text PRIMARY KEY, version int NOT NULL, id uuid NOT NULL DEFAULT gen_random_uuid(),
  table_name text NOT NULL, key text NOT NULL, work text NOT NULL, work_sql text NOT NULL,
  where_sql text NOT NULL, index_where_sql text NOT NULL, time_zone text NOT NULL,
  paused boolean NOT NULL DEFAULT false, error text, created_at timestamptz NOT NULL DEFAULT now(),
  table_id regclass, partitions int, failed_rows bigint NOT NULL DEFAULT 0,
  retried_rows bigint NOT NULL DEFAULT 0, amendments int NOT NULL DEFAULT 0, seen_at timestamptz,
  rows_per_second float8 NOT NULL DEFAULT 0, tuning jsonb NOT NULL DEFAULT '{}');
CREATE TABLE eachbatch_backfills_partitions (
  name text REFERENCES eachbatch_backfills ON DELETE CASCADE, partition int,
  start_key text[], next_key text[], end_key text[], end_included boolean NOT NULL,
  done boolean NOT NULL DEFAULT false, planned_rows bigint NOT NULL,
  scanned_rows bigint NOT NULL DEFAULT 0, changed_rows bigint NOT NULL DEFAULT 0,
  batches bigint NOT NULL DEFAULT 0, waiting text, updated_at timestamptz NOT NULL DEFAULT now(),
  branch text[], waiting_since timestamptz, sweep jsonb, PRIMARY KEY (name, partition));
INSERT INTO eachbatch_backfills VALUES
  ('stamp', 3, DEFAULT, ':schema.days', 'day, n', 'set', 'v = concat(v, current_setting(''TimeZone''))', '', '', 'UTC', false, NULL, DEFAULT, ':schema.days', 2, 0, 0, 0, NULL, 0, '{}'),
  ('raise', 3, DEFAULT, ':schema.t', 'n', 'set', 'v = v + 1', '', '', 'UTC', false, NULL, DEFAULT, ':schema.t', 1, 0, 0, 0, NULL, 0, '{}');
INSERT INTO eachbatch_backfills_partitions VALUES
  ('stamp', 0, NULL, '{0,4}', '{1,7}', false, false, 6, 3, 3, 1, NULL, DEFAULT, NULL, NULL,
   format('{"table": %s, "census": "%s", "leaves": [{"oid": %3$s, "file": %3$s, "slot": "2a105171af9f"}], "newest": 10, "turnovers": [], "snapshot": "%s", "unchecked": true, "transaction": %s}',
     'days'::regclass::oid, concat(repeat('A', 170), 'Be7ShD', repeat('A', 528), 'M9kz5', repeat('A', 518), 'f/Ew3', repeat('A', 304), 'Xu0oQ42iBtg', repeat('A', 138), 'Oqkn3Yrgjjk', repeat('A', 373), 'DPZM+Q', repeat('A', 517), 'H/xMNw', repeat('A', 303), 'FamjKcAIPGO', repeat('A', 138), 'CjuniuCE2lu', repeat('A', 373), 'C5Oo0c', repeat('A', 517), 'HsMwtY', repeat('A', 133)),
     'rest'::regclass::oid, pg_current_snapshot(), pg_current_xact_id())::jsonb),
  ('stamp', 1, '{1,7}', '{1,7}', '{2,10}', true, false, 4, 0, 0, 0, NULL, DEFAULT, NULL, NULL,
   format('{"table": %s, "census": "%s", "leaves": [{"oid": %3$s, "file": %3$s, "slot": "2a105171af9f"}], "newest": 10, "turnovers": [], "snapshot": "%s", "unchecked": true, "transaction": %s}',
     'days'::regclass::oid, concat('AAAAALmjxu8', repeat('A', 90), 'NMXuuo', repeat('A', 367), 'CHY+rW', repeat('A', 880), 'tbbdnQAAAAC5o8bv', repeat('A', 90), 'DTF7rq', repeat('A', 368), 'h2Pq1g', repeat('A', 879), 'LW23Z0AAAAAL9x32Q', repeat('A', 90), 'cpQ+W', repeat('A', 368), 'NySWT8', repeat('A', 880), 'wZDNO'),
     'rest'::regclass::oid, pg_current_snapshot(), 0)::jsonb),
  ('raise', 0, NULL, '{4}', '{9}', true, false, 9, 3, 3, 1, NULL, DEFAULT, NULL, NULL,
   format('{"table": %1$s, "census": null, "leaves": [{"oid": %1$s, "file": %1$s, "slot": "d41d8cd98f00"}], "newest": null, "turnovers": [{"leaf": %1$s, "rows": 9, "deleted": 0, "updated": 0, "inserted": 0}], "snapshot": "%s", "transaction": %s}',
     't'::regclass::oid, pg_current_snapshot(), pg_current_xact_id())::jsonb);
