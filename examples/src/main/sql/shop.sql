-- The sample tables of the manual. Load them into an empty database.
CREATE TABLE users (id int PRIMARY KEY, email text, admin boolean, score float8);
INSERT INTO users
SELECT n, 'User' || n || '@example.com', n % 10 = 0 FROM generate_series(1, 100) n;

CREATE TABLE orders (
  id int PRIMARY KEY,
  user_id int REFERENCES users,
  total int,
  updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON orders (user_id);
CREATE INDEX ON orders (updated_at, id);
INSERT INTO orders
SELECT n, (n + 1) / 2, 5 * n, timestamptz '2024-01-01 00:00+00' + n * interval '1 day'
FROM generate_series(1, 60) n;

CREATE TABLE old_orders (LIKE orders);

ANALYZE users, orders, old_orders;
