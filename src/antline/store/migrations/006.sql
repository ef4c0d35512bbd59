-- Why a send failed, in words.
ALTER TABLE messages ADD COLUMN failure TEXT;
