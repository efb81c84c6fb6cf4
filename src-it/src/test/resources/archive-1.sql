-- What a ledger of version 3 holds of the staged file in archive-1. Never change this file or that folder.
INSERT INTO eachbatch_backfills_moves (file, batch, name, folder, closed, first_row, moved) VALUES
  ('20261231T211450988-0f6c4e78-7bcd-46e4-8ef8-e5dad940809c', 0, 'old', '9c5a5ec9-e95c-4c52-8459-eb0b89f7b24a', true, 0, NULL),
  ('20261231T211450988-0f6c4e78-7bcd-46e4-8ef8-e5dad940809c', 1, 'old', '9c5a5ec9-e95c-4c52-8459-eb0b89f7b24a', false, 0, '\x03');
