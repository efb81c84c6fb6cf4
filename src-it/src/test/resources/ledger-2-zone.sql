-- A ledger of format version 2, and its tables, as a JVM in Berlin left them after one batch each.
-- Never change this file.
CREATE TABLE days (n int, day int, v text, PRIMARY KEY (day, n)) PARTITION BY LIST (day);
CREATE TABLE rest PARTITION OF days DEFAULT;
INSERT INTO days SELECT g, g / 5, CASE WHEN g < 4 THEN 'Europe/Berlin' END FROM generate_series(1, 10) g;
CREATE TABLE log AS SELECT generate_series(1, 1000) AS n;
DELETE FROM log WHERE n % 2 = 0 AND n <= 452;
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
  ('stamp', 2, DEFAULT, ':schema.days', 'day, n', 'set', 'v = concat(v, current_setting(''TimeZone''))', '', '', 'Europe/Berlin', false, NULL, DEFAULT, ':schema.days', 2, 0, 0, 0, NULL, 0, '{}'),
  ('purge', 2, DEFAULT, ':schema.log', 'ctid', 'delete', '', 'n % 2 = 0', '', 'Europe/Berlin', false, NULL, DEFAULT, ':schema.log', 1, 0, 0, 0, NULL, 0, '{}');
INSERT INTO eachbatch_backfills_partitions VALUES
  ('stamp', 0, NULL, '{0,4}', '{1,7}', false, false, 6, 3, 3, 1, NULL, DEFAULT, NULL, NULL, NULL),
  ('stamp', 1, '{1,7}', '{1,7}', '{2,10}', true, false, 4, 0, 0, 0, NULL, DEFAULT, NULL, NULL, NULL),
  ('purge', 0, NULL, '{"(2,0)"}', '{"(8,0)"}', true, false, 1500, 375, 226, 1, NULL, DEFAULT, NULL, NULL,
   format('{"files": {"%1$s": "%1$s"}, "number": 1, "deleted": 0}', 'log'::regclass::oid)::jsonb);
