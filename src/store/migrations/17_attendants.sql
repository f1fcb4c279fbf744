-- The process that took an attended letter, and alone may run it.
ALTER TABLE inbox ADD COLUMN process TEXT;
