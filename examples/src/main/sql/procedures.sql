-- Calls of the procedures, for Spark SQL with a catalog named pg on the tables of shop.sql.
-- A test runs them in order, and compares the output of each with the comment below it.

CALL pg.system.plan('public.users', map('batchRows', '25'));
-- +---+--------+----------+-------+----------+-------+------+--------------------+--------------------+
-- |key|strategy|batch_rows|batches|partitions|sampled|advice|                 sql|            walk_sql|
-- +---+--------+----------+-------+----------+-------+------+--------------------+--------------------+
-- | id|   index|        25|      4|         4|  false|    []|SELECT "id", "ema...|SELECT *, k0 = '5...|
-- +---+--------+----------+-------+----------+-------+------+--------------------+--------------------+

CALL pg.system.count('public.users', where_sql => 'admin');
-- +-----+----+--------------------+
-- |count|done|               token|
-- +-----+----+--------------------+
-- |   10|true|eyJwb3NpdGlvbiI6e...|
-- +-----+----+--------------------+

CALL pg.system.backfill('fill-score', 'public.users', set_sql => 'score = 0', max_batches => 1,
  options => map('batchRows', '25', 'numPartitions', '1'));
-- +----------+-----------+-------+----+-------+-----+
-- |      name|      state|percent|rows|batches| done|
-- +----------+-----------+-------+----+-------+-----+
-- |fill-score|IN_PROGRESS|   25.0|  25|      1|false|
-- +----------+-----------+-------+----+-------+-----+

CALL pg.system.backfill_status('fill-score');
-- +----------+-----------+-------+----+-------+-----+-------+-----+
-- |      name|      state|percent|rows|batches| done|waiting|error|
-- +----------+-----------+-------+----+-------+-----+-------+-----+
-- |fill-score|IN_PROGRESS|   25.0|  25|      1|false|   NULL| NULL|
-- +----------+-----------+-------+----+-------+-----+-------+-----+

CALL pg.system.backfill_failures('fill-score');
-- +---+-----+---------+---------+
-- |key|error|sql_state|failed_at|
-- +---+-----+---------+---------+
-- +---+-----+---------+---------+

CALL pg.system.pause_backfill('fill-score');
-- +----------+------+-------+----+-------+-----+-------+-----+
-- |      name| state|percent|rows|batches| done|waiting|error|
-- +----------+------+-------+----+-------+-----+-------+-----+
-- |fill-score|PAUSED|   25.0|  25|      1|false|   NULL| NULL|
-- +----------+------+-------+----+-------+-----+-------+-----+

CALL pg.system.resume_backfill('fill-score');
-- +----------+-----------+-------+----+-------+-----+-------+-----+
-- |      name|      state|percent|rows|batches| done|waiting|error|
-- +----------+-----------+-------+----+-------+-----+-------+-----+
-- |fill-score|IN_PROGRESS|   25.0|  25|      1|false|   NULL| NULL|
-- +----------+-----------+-------+----+-------+-----+-------+-----+

CALL pg.system.tune_backfill('fill-score', map('maxRowsPerSecond', '5000'));
-- +----------+-----------+-------+----+-------+-----+-------+-----+
-- |      name|      state|percent|rows|batches| done|waiting|error|
-- +----------+-----------+-------+----+-------+-----+-------+-----+
-- |fill-score|IN_PROGRESS|   25.0|  25|      1|false|   NULL| NULL|
-- +----------+-----------+-------+----+-------+-----+-------+-----+

CALL pg.system.restart_backfill('fill-score');
-- +----------+-----------+-------+----+-------+-----+-------+-----+
-- |      name|      state|percent|rows|batches| done|waiting|error|
-- +----------+-----------+-------+----+-------+-----+-------+-----+
-- |fill-score|NOT_STARTED|    0.0|   0|      0|false|   NULL| NULL|
-- +----------+-----------+-------+----+-------+-----+-------+-----+

CALL pg.system.open_snapshot();
-- +-------------------+
-- |        snapshot_id|
-- +-------------------+
-- |00000051-00000002-1|
-- +-------------------+

SELECT count(*) FROM pg.public.users WITH ('snapshotId' = '00000051-00000002-1');
-- +--------+
-- |count(1)|
-- +--------+
-- |     100|
-- +--------+

CALL pg.system.close_snapshot('00000051-00000002-1');
-- +-------------------+
-- |        snapshot_id|
-- +-------------------+
-- |00000051-00000002-1|
-- +-------------------+

CALL pg.system.snapshots();
-- +-----------+------+-------+
-- |snapshot_id|opened|expires|
-- +-----------+------+-------+
-- +-----------+------+-------+

CALL pg.system.export('/data/shop', array('public.users'), mask_sql => map('users.email', 'md5(email)'));
-- +------------+-------+----+-----+----------+-----------+----+------+------------+
-- |        name|  state|rows|parts|moved_rows|moved_parts|  ok|detail|deleted_rows|
-- +------------+-------+----+-----+----------+-----------+----+------+------------+
-- |public.users|WRITTEN| 100|    1|       100|          1|true|      |           0|
-- +------------+-------+----+-----+----------+-----------+----+------+------------+

CALL pg.system.verify('/data/shop', mask_sql => map('users.email', 'md5(email)'));
-- +------------+-----+----+-----+----------+-----------+----+------+------------+
-- |        name|state|rows|parts|moved_rows|moved_parts|  ok|detail|deleted_rows|
-- +------------+-----+----+-----+----------+-----------+----+------+------------+
-- |public.users|EQUAL| 100|    1|         0|          0|true|      |           0|
-- +------------+-----+----+-----+----------+-----------+----+------+------------+
