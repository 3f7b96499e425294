-- trim.lua: make room in a full Redis, by dropping all of the journal but its last entry.
-- Reply  "done" | "lost"
if not attached then return "lost" end
trim_journal(position - 1)
return "done"
