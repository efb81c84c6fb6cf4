-- A ledger of format version 2: keys 1 to 3 are done, and the top key was 9. Never change this file.
CREATE TABLE eachbatch_backfills (
  name text PRIMARY KEY, version int NOT NULL, id uuid NOT NULL DEFAULT gen_random_uuid(),
  table_name text NOT NULL, key text NOT NULL, work text NOT NULL, work_sql text NOT NULL,
  where_sql text NOT NULL, index_where_sql text NOT NULL, time_zone text NOT NULL,
  paused boolean NOT NULL DEFAULT false, error text, created_at timestamptz NOT NULL DEFAULT now(),
  table_id regclass, partitions int);
CREATE TABLE eachbatch_backfills_partitions (
  name text REFERENCES eachbatch_backfills ON DELETE CASCADE, partition int,
  start_key text[], next_key text[], end_key text[], end_included boolean NOT NULL,
  done boolean NOT NULL DEFAULT false, planned_rows bigint NOT NULL,
  scanned_rows bigint NOT NULL DEFAULT 0, changed_rows bigint NOT NULL DEFAULT 0,
  batches bigint NOT NULL DEFAULT 0, waiting text, updated_at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (name, partition));
INSERT INTO eachbatch_backfills VALUES
  ('raise', 2, DEFAULT, ':schema.t', 'n', 'set', 'v = v + 1', '', '', 'UTC', false, NULL, DEFAULT, ':schema.t', 2);
INSERT INTO eachbatch_backfills_partitions VALUES
  ('raise', 0, NULL, '{4}', '{6}', false, false, 5, 3, 3, 1),
  ('raise', 1, '{6}', '{6}', '{9}', true, false, 5, 0, 0, 0);
