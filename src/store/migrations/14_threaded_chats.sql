-- Whose private chat it is, where they have only ever spoken in its threads.
UPDATE chats SET account = spoken.speaker
FROM (SELECT DISTINCT lane, speaker FROM turns WHERE lane GLOB 'agent:main:*:dm:*:*') AS spoken
WHERE account IS NULL AND instr(lane, 'agent:main:' || platform || ':dm:' || chat || ':') = 1;
