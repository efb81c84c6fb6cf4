-- What docs/computing.md adds to the sample tables. A server without pgvector gets an array.
DO $$ BEGIN
  IF EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector') THEN
    CREATE EXTENSION IF NOT EXISTS vector;
    ALTER TABLE users ADD embedding vector(3);
  ELSE
    ALTER TABLE users ADD embedding real[];
  END IF;
END $$;
